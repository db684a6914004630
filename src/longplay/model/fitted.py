"""What next-item and rating models share once fitted."""

import logging
from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from longplay.compiled import working_clock
from longplay.datasets.columns.cells import as_text
from longplay.datasets.columns.events import read_events
from longplay.datasets.files.options import Reading
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source
from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.errors import LongplayError
from longplay.mdp.fit import Fit
from longplay.model.card import Card
from longplay.storage.model_file import Arrays, write_file

logger = logging.getLogger("longplay")

MOST_ROWS = 100_000_000

Ids = Iterable[str | int] | str | int


class FittedModel:
    card: Card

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

    def __repr__(self) -> str:
        card = self.card
        return f"<longplay {card.model}: {card.n_users:,} users, {card.n_items:,} items>"


def timed_fit(fit: Callable[[], Fit | None], events: int) -> Fit:
    began = working_clock()
    result = fit() or Fit(transitions=events)
    result.seconds = working_clock() - began
    return result


def id_series(ids: Ids) -> pl.Series:
    """One id or many, as distinct text: `7` finds `"7"`."""
    if not isinstance(ids, pl.Series):
        many = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
        ids = pl.Series([str(each) for each in many], dtype=pl.String)
    return as_text(ids).drop_nulls().unique(maintain_order=True)


def with_history_user(log: Log, users: Ids | None) -> pl.DataFrame:
    """A history's events, given to the one user named, or to `anonymous` if it names no one."""
    if users is None:
        named = log.has("user") or log.has("episode")
        return log.events if named else log.events.with_columns(user=pl.lit("anonymous"))
    if log.has("user") or len(id_series(users)) != 1:
        raise LongplayError("With a history, give at most one user, and no user column.")
    return log.events.with_columns(user=pl.lit(id_series(users)[0]))


def note_unknown_users(cold: pl.Series) -> None:
    if len(cold):
        more = f" and {len(cold) - 1:,} more" if len(cold) > 1 else ""
        logger.warning(f"Unknown user {cold[0]!r}{more}: giving the cold-start result.")


def known_items(allow: Ids, items: IdMap, n_items: int, kind: str = "allowed") -> np.ndarray:
    """In ascending order."""
    index = items.indices(id_series(allow))
    known = (index >= 0) & (index < n_items)
    if not known.any():
        raise LongplayError(f"The model knows none of the {kind} items. Check their ids.")
    if not known.all():
        logger.warning(f"{(~known).sum():,} {kind} items are unknown to the model.")
    return np.sort(index[known])


def allowed_mask(allow: Ids | None, items: IdMap, n_items: int) -> np.ndarray | None:
    if allow is None:
        return None
    mask = np.zeros(n_items, bool)
    mask[known_items(allow, items, n_items)] = True
    return mask


def list_frame(
    owners: pl.DataFrame, items: IdMap, lists: list[tuple[np.ndarray, np.ndarray]]
) -> pl.DataFrame:
    """`owners`' columns and `rank, item, score`, from batches of (picks padded with -1, scores)."""
    nothing = np.empty((0, 1), np.int32), np.empty((0, 1), np.float32)
    picks, scores = map(np.concatenate, zip(*(lists or [nothing]), strict=True))
    row, place = np.nonzero(picks >= 0)
    item = items.ids.gather(picks[row, place])
    return owners[row].with_columns(rank=place + 1, item=item, score=scores[row, place])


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
