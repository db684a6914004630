"""What next-item and rating models share once fitted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from longplay.compiled import working_clock
from longplay.datasets.columns.completion import complete
from longplay.datasets.columns.events import read_events
from longplay.datasets.files.options import Reading
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import Ids, id_series
from longplay.datasets.log import Log
from longplay.errors import LongplayError, logger
from longplay.mdp.fit import Fit
from longplay.model.card import Card
from longplay.model.requests import ANONYMOUS
from longplay.model.similarity import similar_lists
from longplay.model.titles import item_titled
from longplay.selection.rules import build_rules
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.rules.rule import ListRule
from longplay.selection.selector import Lists, Selector
from longplay.storage.model_file import Arrays, write_file

MOST_ROWS = 100_000_000


@dataclass(repr=False)
class FittedModel:
    #: What one score costs, where a next-item model's costs 1.
    score_cost: ClassVar[int] = 1

    card: Card
    #: Rules that hold for all its lists. They are not saved.
    list_rules: tuple[ListRule, ...] = field(default=(), kw_only=True)

    @property
    def item_table(self) -> ItemTable:
        raise NotImplementedError

    def to_arrays(self) -> Arrays:
        raise NotImplementedError

    @property
    def titles(self) -> pl.DataFrame:
        """`item, title`, from the item table that it was trained with."""
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write one file, atomically."""
        write_file(path, self.card.model_dump(mode="json"), self.to_arrays())

    def read(
        self, source: Source, reading: Reading | None = None, without: Iterable[str] = ()
    ) -> Log:
        """Read further events by the rules that the training log was read by."""
        if isinstance(source, Log):
            return source
        origin = self.card.origin
        return read_events(source, reading or Reading(), origin.columns, origin.reading, without)

    @cached_property
    def vectors(self) -> np.ndarray:
        """(items, dimensions), in the order of `item_table`. `similar` ranks by their dot products."""
        raise NotImplementedError

    def item_vectors(self) -> pl.DataFrame:
        """`item, vector`, for a vector database that ranks by the dot product."""
        table = self.item_table
        vectors = pl.Series(self.vectors).arr.to_list()
        return pl.DataFrame({"item": table.ids.ids[: table.size], "vector": vectors})

    def similar(self, items: Ids | None = None, *, k: int = 10, **rules: Any) -> pl.DataFrame:
        """The `k` items most like each of `items`, or of all, as `item, rank, similar, score`.

        An item is an id or a title. `rules` are those of `LIST_RULES`.
        """
        table = self.item_table
        if items is None:
            indices = np.arange(table.size)
        else:
            indices = np.array([self._index_of(item) for item in id_series(items)], int)
        check_k(k, len(indices), table.size)
        selector = replace(self.selector(**rules), sampled=False)
        lists = similar_lists(self.vectors, indices, selector, k)
        owners = table.ids.ids.gather(indices).to_frame("owner")
        return self._list_frame(owners, lists).rename({"owner": "item", "item": "similar"})

    def prepare_to_serve(self) -> None:
        """Spend time and memory now, so that each of many requests costs less."""

    def with_rules(self, **rules: Any) -> Self:
        """This model, with rules of `LIST_RULES` on all its lists."""
        ruled = replace(self, list_rules=self._rules(rules))
        if rules and (allowed := ruled.selector().allowed) is not None and not allowed.any():
            logger.warning("No item meets the rules, so every list is empty.")
        return ruled

    def exact(self) -> Self:
        """This model, scoring every item for each list."""
        return self

    def selector(self, **rules: Any) -> Selector:
        return Selector(self.item_table.size, self.card.rules.repeats, self._rules(rules))

    def _rules(self, values: dict[str, Any]) -> tuple[ListRule, ...]:
        return *self.list_rules, *build_rules(values, self.item_table)

    def _known_items(self, items: Ids, kind: str) -> pl.Series:
        ids, table = id_series(items), self.item_table
        known = table.ids.ids[: table.size].filter(table.mask(ids))
        if not len(known):
            raise LongplayError(f"The model knows none of the {kind} items. Check their ids.")
        if len(known) < len(ids):
            logger.warning(f"{len(ids) - len(known):,} {kind} items are unknown to the model.")
        return known

    def _item_named(self, text: str) -> str:
        """`text` itself, unless it is the title of an item and the id of none."""
        is_id = self.item_table.mask([text]).any()
        return text if is_id else item_titled(text, self.titles) or text

    def _index_of(self, item: str) -> int:
        index = int(self.item_table.ids.indices([self._item_named(item)])[0])
        if 0 <= index < self.item_table.size:
            return index
        raise LongplayError(f"The model does not know the item {item!r}, as an id or as a title.")

    def _list_frame(self, owners: pl.DataFrame, lists: Lists) -> pl.DataFrame:
        """`owners`' columns and `rank, item, score`."""
        row, place = np.nonzero(lists.items >= 0)
        item = self.item_table.ids.ids.gather(lists.items[row, place])
        return owners[row].with_columns(rank=place + 1, item=item, score=lists.scores[row, place])

    def __repr__(self) -> str:
        card = self.card
        return f"<longplay {card.model}: {card.n_users:,} users, {card.n_items:,} items>"


def timed_fit(fit: Callable[[], Fit | None], events: int) -> Fit:
    began = working_clock()
    result = fit() or Fit(transitions=events)
    result.seconds = working_clock() - began
    return result


def completed_history(log: Log, users: Ids | None, usual: pl.Expr) -> Log:
    """Given to the one user named, or to `anonymous` if it names no one. Blanks get `usual`."""
    events = log.events.with_columns(
        feedback=pl.coalesce("feedback", usual) if log.has("feedback") else usual,
        time=pl.col("time").forward_fill().backward_fill() if log.has("time") else None,
    )
    if users is not None and (log.has("user") or len(id_series(users)) != 1):
        raise LongplayError("With a history, give at most one user, and no user column.")
    if users is not None or not (log.has("user") or log.has("episode")):
        events = events.with_columns(
            user=pl.lit(ANONYMOUS if users is None else id_series(users)[0])
        )
    return complete(replace(log, events=events))


def note_unknown_users(cold: pl.Series) -> None:
    if len(cold):
        more = f" and {len(cold) - 1:,} more" if len(cold) > 1 else ""
        logger.warning(f"Unknown user {cold[0]!r}{more}: giving the cold-start result.")


def check_k(k: int, users: int, n_items: int) -> None:
    if k < 1:
        raise LongplayError("k must be at least 1.")
    if (rows := users * min(k, n_items)) > MOST_ROWS:
        raise LongplayError(
            f"That would list {rows:,} rows, and the limit is {MOST_ROWS:,}. Lower -k."
        )


def only(users: pl.Series) -> str:
    if len(users) != 1:
        raise LongplayError(f"An explanation is for one user, and this has {len(users):,}.")
    return users[0]
