"""A model's items, as rules on lists read them."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import polars as pl

from longplay.datasets.catalogue import PLACEHOLDERS, folded
from longplay.datasets.ids import IdMap, Ids, id_series
from longplay.datasets.item_columns import SEPARATOR, no_columns, typed
from longplay.mdp.histories import offsets_of
from longplay.selection.rules.conditions import matching
from longplay.selection.rules.sql import column_named

_REMEMBERED = 64  # conditions, and sets of capped columns


@dataclass
class ItemTable:
    """The items that a model can list: the first `size` of `ids`."""

    ids: IdMap
    size: int
    #: `item`, and the table's columns as text. It may have more or fewer items than the model.
    cells: pl.DataFrame = field(default_factory=no_columns)

    def __post_init__(self) -> None:
        self.column = lru_cache(None)(self._column)
        self.matching = lru_cache(_REMEMBERED)(self._matching)
        self.values = lru_cache(_REMEMBERED)(self._values)

    def __reduce__(self) -> tuple[type, tuple[IdMap, int, pl.DataFrame]]:
        return ItemTable, (self.ids, self.size, self.cells)

    def mask(self, items: Ids) -> np.ndarray:
        ids = map(str, items) if isinstance(items, list | set) else id_series(items)
        index, mask = self.ids.indices(ids), np.zeros(self.size, bool)
        mask[index[(index >= 0) & (index < self.size)]] = True
        return mask

    @cached_property
    def _rows(self) -> pl.DataFrame:
        """One for each item, in the model's order."""
        items = self.ids.ids[: self.size].to_frame("item")
        return items.join(self.cells, "item", "left", maintain_order="left")

    def _column(self, name: str) -> pl.Series:
        return self._rows[name] if name == "item" else typed(self._rows[name])

    def _matching(self, condition: str) -> np.ndarray:
        """(items,) which meet a SQL condition. Callers do not write to it."""
        return matching(condition, self.cells.columns, self.column)

    def _values(self, names: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values of these columns, numbered: items' offsets, their values, each value's column."""
        cells = {
            str(number): self.column(column_named(name, self.cells.columns)).cast(pl.String)
            for number, name in enumerate(names)
        }
        pairs = (
            pl.DataFrame(cells)
            .with_row_index("item")
            .unpivot(index="item")
            .with_columns(pl.col("variable").cast(pl.Int32), pl.col("value").str.split(SEPARATOR))
            .explode("value")
            .with_columns(folded(pl.col("value")))
            .filter(~pl.col("value").is_in(PLACEHOLDERS))
            .unique()
        )
        distinct = pairs.select("variable", "value").unique().with_row_index("number")
        pairs = pairs.join(distinct, ["variable", "value"]).sort("item")
        offsets = offsets_of(np.bincount(pairs["item"].to_numpy(), minlength=self.size))
        return offsets, pairs["number"].to_numpy(writable=True), distinct["variable"].to_numpy()
