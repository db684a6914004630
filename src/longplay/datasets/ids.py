"""Raw ids to indices and back."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from longplay.datasets.columns.cells import as_text

Ids = Iterable[str | int] | str | int

_SEARCH_COST = 8
_FEW, _MOST_HASHED = 1000, 200_000  # a few ids are looked up in a dict, unless that is too large


class IdMap:
    """Distinct text ids, numbered from 0 in order of first appearance.

    >>> items = IdMap(["007", "7", "007"])
    >>> items.indices(["7", "8"]).tolist()
    [1, -1]
    """

    def __init__(self, ids: Iterable[str | None] = ()) -> None:
        if isinstance(ids, pl.Series):
            self.ids = _series(ids).drop_nulls().unique(maintain_order=True)
        else:
            self.ids = _series(each for each in dict.fromkeys(ids) if each is not None)

    def __len__(self) -> int:
        return len(self.ids)

    def extended(self, ids: Iterable[str]) -> IdMap:
        """This map with the new ones among `ids` after its own."""
        return self.meet(ids)[0] if len(ids := _series(ids)) else self

    def meet(self, ids: Iterable[str]) -> tuple[IdMap, np.ndarray]:
        """`extended` by `ids`, and their `indices` there."""
        ids = _series(ids)
        if not len(self):
            return (fresh := IdMap(ids)), fresh.indices(ids)
        indices = self.indices(ids)
        if not len(new := ids.filter(unknown := indices < 0)):
            return self, indices
        whole = IdMap(pl.concat([self.ids, new]))
        indices[unknown] = whole.indices(new)
        return whole, indices

    def numbers(self, ids: pl.Series) -> np.ndarray:
        """The indices that `meet` gives, without the work of its map."""
        indices = self.indices(ids)
        if (unknown := indices < 0).any():
            others = ids.filter(unknown)
            indices[unknown] = len(self) + IdMap(others).indices(others)
        return indices

    def unused(self, name: str) -> str:
        """An id like `name` that is not in this map."""
        return self.unused(f"{name}'") if self.indices([name])[0] >= 0 else name

    def indices(self, ids: Iterable[str | None]) -> np.ndarray:
        """Each id's index, or -1."""
        ids = ids if isinstance(ids, pl.Series) else list(ids)
        if len(ids) <= _FEW and len(self) <= _MOST_HASHED:
            return np.array([self._hashed.get(each, -1) for each in ids], np.int32)
        ids = _series(ids)
        if len(ids) * _SEARCH_COST < len(self):  # a cast goes through the whole map each time
            order, ordered = self._sorted
            places = ordered.search_sorted(ids).to_numpy().clip(max=len(self) - 1)
            return np.where(ordered.gather(places).eq_missing(ids).to_numpy(), order[places], -1)
        codes = ids.cast(self._enum, strict=False).to_physical()
        return codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    @cached_property
    def _hashed(self) -> dict[str | None, int]:
        return {each: index for index, each in enumerate(self.ids.to_list())}

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, pl.Series]:
        order = self.ids.arg_sort()
        return order.to_numpy().astype(np.int32), self.ids.gather(order)

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.ids)


def id_series(ids: Ids) -> pl.Series:
    """One id or many, as distinct text: `7` finds `"7"`."""
    if not isinstance(ids, pl.Series):
        many = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
        ids = pl.Series([str(each) for each in many], dtype=pl.String)
    return as_text(ids).drop_nulls().unique(maintain_order=True)


def _series(ids: Iterable[str | None]) -> pl.Series:
    return pl.Series("id", ids if isinstance(ids, pl.Series) else list(ids), dtype=pl.String)
