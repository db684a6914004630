"""Divide a log into training, validation and test events."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from longplay.datasets.columns.slates import leads
from longplay.datasets.log import Log
from longplay.errors import LongplayError, logger, unknown

TRAIN, VALID, TEST = 0, 1, 2
SPLITS = ("time", "last", "random")
_OPTIONAL = {"propensity", "recommended"}  # in a user's own validation and test files


@dataclass(frozen=True)
class Split:
    """A log whose events are ordered training first, then validation, then test."""

    log: Log
    name: str
    n_train: int
    n_valid: int = 0

    @property
    def n_test(self) -> int:
        return len(self.log) - self.n_train - self.n_valid

    @property
    def parts(self) -> np.ndarray:
        """`TRAIN`, `VALID` or `TEST` for each event."""
        sizes = [self.n_train, self.n_valid, self.n_test]
        return np.repeat(np.array([TRAIN, VALID, TEST], np.uint8), sizes)

    @property
    def is_in_time_order(self) -> bool:
        """Whether the times show that no held-out event precedes one that is trained on."""
        return self.log.has("time") and self.log.events["time"].is_sorted()

    @property
    def training(self) -> Log:
        return replace(self.log, events=self.log.events.head(self.n_train))


def unsplit(log: Log) -> Split:
    return Split(log, "none", len(log))


def split_log(log: Log, name: str = "time", seed: int = 0) -> Split:
    """`time`: 70/10/20 by time. `last`: each user's last two events. `random`: within each user."""
    if name not in SPLITS:
        raise unknown("split", name, SPLITS)
    if name == "time" and not log.has("time"):
        logger.warning("The log has no times, so it is split at random within each user.")
        name = "random"
    if name == "time":
        first, second = _cut(log, 0.7), _cut(log, 0.8)
        return _checked(Split(log, name, first, second - first))
    events = log.events if name == "last" else _shuffled(log, seed)
    size, position = pl.len().over("user"), pl.int_range(pl.len()).over("user")
    if log.has("slate"):  # a slate counts as one event
        size, position = leads(events).sum().over("user"), leads(events).cum_sum().over("user") - 1
        size, position = size.cast(pl.Int64), position.cast(pl.Int64)
    if name == "last":
        n_valid = n_test = pl.lit(1)
    else:
        n_test = (size * 0.2).round().clip(1)
        n_valid = (size * 0.1).round().clip(1)
    part = (position >= size - n_test - n_valid).cast(pl.Int8) + (position >= size - n_test)
    return _by_part(log, events, part * (size >= 3), name)


def split_ratings(log: Log, name: str = "time", seed: int = 0) -> Split:
    """As `split_log`, but `random` is 70/10/20 over all (user, item) pairs, and keeps the times."""
    if name != "random" and (name != "time" or log.has("time")):
        return split_log(log, name, seed)
    if name == "time":
        logger.warning("The log has no times, so it is split at random.")
    draw = pl.lit(pl.Series(np.random.default_rng(seed).permutation(len(log)) / len(log)))
    events, drawn = log.events.with_columns(part=draw), pl.col("part").first().over("user", "item")
    return _by_part(log, events, (drawn >= 0.7).cast(pl.Int8) + (drawn >= 0.8), "random")


def given_split(log: Log, valid: Log | None, test: Log | None) -> Split:
    """The user's own files. A missing part is cut from the end of the one before it."""
    logs = [part for part in (log, valid, test) if part is not None]
    for part in logs:
        if missing := set(log.events.columns) - set(part.events.columns) - _OPTIONAL:
            raise LongplayError(f"{part.name} has no {missing.pop()} column, as {log.name} has.")
    events = pl.concat([part.events for part in logs], how="diagonal").select(log.events.columns)
    if log.has("time") and events["time"][len(log) :].min() < log.events["time"].max():  # type: ignore[operator]
        logger.warning("Some held-out events are older than training events: scores may flatter.")
    n_train = len(log) if valid else _cut(log, 7 / 8)
    n_valid = len(log) - n_train if valid is None else len(valid) if test else _cut(valid, 1 / 3)
    return _checked(Split(replace(log, events=events), "given", n_train, n_valid))


def _by_part(log: Log, events: pl.DataFrame, part: pl.Expr, name: str) -> Split:
    events = events.with_columns(part=part).sort("part", maintain_order=True)
    counts = np.bincount(events["part"].to_numpy(), minlength=3).tolist()
    return _checked(Split(replace(log, events=events.drop("part")), name, *counts[:2]))


def _cut(log: Log, share: float) -> int:
    """The number of events before a cut near `share` that parts no equal times, and no slate."""
    wanted, events = round(len(log) * share), log.events
    if not (log.has("time") or log.has("slate")) or wanted >= len(log):
        return wanted
    times = (
        events["time"] if log.has("time") else events.select(leads(events).cum_sum()).to_series()
    )
    before, after = (times.search_sorted(times[wanted], side) for side in ("left", "right"))
    return before if wanted - before <= after - wanted else after


def _shuffled(log: Log, seed: int) -> pl.DataFrame:
    """Events in a random order that keeps each session, or slate, together. Times no longer apply."""
    key = pl.lit(pl.Series(np.random.default_rng(seed).random(len(log))))
    events = log.events.drop("time", strict=False).with_columns(key=key)
    if log.has("episode"):
        events = events.with_columns(pl.col("key").first().over("user", "episode"))
    elif log.has("slate"):
        events = events.with_columns(pl.col("key").first().over(leads(events).cum_sum()))
    return events.sort("key", maintain_order=True).drop("key")


def _checked(split: Split) -> Split:
    if min(split.n_train, split.n_valid, split.n_test) < 1:
        needs = {"time": "more distinct times; try --split last", "given": "more events"}
        raise LongplayError(
            f"The log is too small for the {split.name} split: it gives {split.n_train} training, "
            f"{split.n_valid} validation and {split.n_test} test events. "
            f"It needs {needs.get(split.name, 'users with 3 or more events')}."
        )
    return split
