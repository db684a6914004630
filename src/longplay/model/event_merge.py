"""Join newly given events to those that a model stores, counting none twice."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from longplay.datasets.columns.slates import leads
from longplay.datasets.ids import IdMap
from longplay.mdp.episodes import PAUSE
from longplay.mdp.events import Events
from longplay.mdp.histories import changes

NEW = 3  # the `part` of an event that the model did not hold


def matches(*keys: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The stored row that each given one matches, or -1. Each key is a column: (stored, given).

    A row that is given twice needs two matches:

    >>> matches((np.array([8, 7]), np.array([9, 7, 7]))).tolist()
    [-1, 1, -1]
    """
    stored, given = keys[-1]
    rows = np.flatnonzero(np.isin(stored, given))
    if not len(rows):
        return np.full(len(given), -1)
    columns, size = [np.concatenate([old[rows], new]) for old, new in keys], len(rows)
    order = np.lexsort(columns)  # equal rows are now a run, with the stored ones first
    first = np.any([changes(column[order]) for column in columns], 0)
    run, place, found = first.cumsum() - 1, np.arange(len(order)), np.full(len(order), -1)
    count = np.bincount(run[order < size], minlength=len(order))[run]
    held = (order >= size) & (place - np.flatnonzero(first)[run] < 2 * count)
    found[order[held]] = rows[order[(place - count)[held]]]
    return found[size:]


def already_held(*keys: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return matches(*keys) >= 0


def append_history(stored: Events, new: Events) -> Events:
    """The same users' stored events, then those of `new` that do not overlap them."""
    if len(stored) and stored.time is not None and new.time is not None:
        keys = (stored.user, new.user), (stored.item, new.item), (stored.time, new.time)
        held = already_held(*keys)
    else:
        held = _repeats_the_end(stored, new)
    # What the history does not say is filled so that it is one episode: the stored last one if it
    # overlaps that, and otherwise a new one.
    overlaps = np.bincount(new.user, held)[new.user] > 0
    last = np.where(stored.lengths > 0, stored.offsets[1:] - 1, -1)[new.user]
    time = session = None
    if stored.time is not None:
        time = np.append(stored.time, 0)[last] + PAUSE * ~overlaps if new.time is None else new.time
    if stored.session is not None and new.session is None:
        session = np.where(overlaps, np.append(stored.session, -1)[last], -1)
    elif stored.session is not None:
        session = np.append(stored.sessions.numbers(new.sessions.ids), -1)[new.session]
    return stored.followed_by(replace(new, time=time, session=session).keep(~held))


def _repeats_the_end(stored: Events, new: Events) -> np.ndarray:
    """Without times, the overlap is a history's longest start that ends the stored one."""
    held = np.zeros(len(new), bool)
    for user in np.flatnonzero(stored.lengths):
        items = new.item[new.offsets[user] : new.offsets[user + 1]].tolist()
        tail = stored.item[stored.offsets[user] : stored.offsets[user + 1]][-len(items) :].tolist()
        sizes = range(len(tail), 0, -1)
        size = next((n for n in sizes if tail[-n] == items[0] and tail[-n:] == items[:n]), 0)
        held[new.offsets[user] :][:size] = True
    return held


def join_log(events: Events, new: pl.DataFrame, shared: bool, goal: Iterable[str] = ()) -> Events:
    """The events of `new`, with those stored of its users if their ids are `shared`."""
    users = events.users.indices(new["user"].unique(maintain_order=True))
    frame = stacked(events.decode(users[(users >= 0) & shared], goal), new)
    asked = new.filter(part=NEW) if "part" in new else new  # so that any two models number alike
    return Events.encode(frame, frame["part"].to_numpy(), events.items, IdMap(asked["user"]))


def stacked(stored: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """In time order, or else with the new ones last."""
    new = new if "part" in new else new.with_columns(part=pl.lit(NEW, pl.UInt8))
    if "slate" in new:  # numbered after the stored ones
        new = new.with_columns(slate=leads(new).cum_sum() + len(stored))
    if "passed_over" in new and "time" in new and "time" not in stored:
        # A server's events keep their times, by which late feedback and live events find them.
        stored = stored.with_columns(
            time=pl.lit(new.select(pl.min("time") - PAUSE).item(), pl.Int64)
        )
    # What the stored events lack stays out, if it would change how they are read.
    unread = [name for name in ("time", "episode") if name not in stored]
    frame = pl.concat([stored, new.drop(unread, strict=False)], how="diagonal_relaxed")
    if "time" in stored and "time" in new:
        frame = frame.sort("time", maintain_order=True)
    elif "time" in stored:
        frame = frame.with_columns(pl.col("time").forward_fill().over("user").fill_null(0))
    return frame.with_columns(pl.col("feedback").fill_null(1.0))
