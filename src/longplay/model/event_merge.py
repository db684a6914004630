"""Join newly given events to those that a model stores, counting none twice."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.mdp.episodes import PAUSE
from longplay.mdp.events import Events

NEW = 3  # the `part` of an event that the model did not hold


def stored_events(events: Events, given: pl.DataFrame, goal: Iterable[str] = ()) -> pl.DataFrame:
    """What `events` holds of the users in `given`."""
    users = events.users.indices(given["user"].unique(maintain_order=True))
    return events.decode(users[users >= 0], goal)


def already_held(stored: pl.DataFrame, given: pl.DataFrame, keys: list[str]) -> pl.Series:
    """Which of `given` match a stored event. A row that is there twice needs two matches."""
    keys = [key for key in keys if key in stored.columns and key in given.columns]

    def numbered(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.select(*keys, copy=pl.int_range(pl.len()).over(keys))

    held = numbered(stored).with_columns(held=True)
    matched = numbered(given).join(held, [*keys, "copy"], "left", maintain_order="left")
    return matched["held"].is_not_null()


def join_log(stored: pl.DataFrame, new: pl.DataFrame, items: IdMap) -> Events:
    """Stored and new events in time order, or else with the new ones last."""
    frame = stacked(stored, new)
    if "time" in stored.columns and "time" in new.columns:
        frame = frame.sort("time", maintain_order=True)
    asked = new.filter(part=NEW) if "part" in new else new
    return _encoded(frame, items, IdMap(asked["user"]))  # so that any two models number them alike


def join_history(stored: pl.DataFrame, history: pl.DataFrame, items: IdMap) -> Events:
    """Stored events, then those of `history` that do not overlap them."""
    if "time" in stored.columns and "time" in history.columns:
        held = already_held(stored, history, ["user", "item", "time"])
    else:
        held = _repeats_the_end(stored, history)
    # What the history does not say is filled so that it is one episode: the stored last one if it
    # overlaps that, and otherwise a new one.
    last = stored.unique("user", keep="last")
    last = history.select("user").join(last, "user", "left", maintain_order="left")
    history = history.with_columns(held=held)
    overlaps = pl.col("held").any().over("user")
    if "time" in stored.columns and "time" not in history.columns:
        gap = (~overlaps).cast(pl.Int64) * PAUSE
        history = history.with_columns(time=gap + last["time"].fill_null(0))
    if "episode" in stored.columns and "episode" not in history.columns:
        history = history.with_columns(episode=pl.when(overlaps).then(last["episode"]))
    first = history.unique("user", keep="first", maintain_order=True)["user"]
    return _encoded(stacked(stored, history.filter(~held)), items, IdMap(first))


def _repeats_the_end(stored: pl.DataFrame, history: pl.DataFrame) -> pl.Series:
    """Without times, the overlap is a history's longest start that ends the stored one."""
    tails = dict(stored.group_by("user").agg("item").iter_rows())
    held = np.zeros(len(history), bool)
    for user, rows, items in (
        history.with_row_index().group_by("user").agg("index", "item").iter_rows()
    ):
        tail = tails.get(user, [])
        sizes = range(min(len(tail), len(items)), 0, -1)
        size = next((n for n in sizes if tail[-n] == items[0] and tail[-n:] == items[:n]), 0)
        held[rows[:size]] = True
    return pl.Series(held)


def stacked(stored: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    new = new if "part" in new else new.with_columns(part=pl.lit(NEW, pl.UInt8))
    # What the stored events lack stays out, if it would change how they are read.
    unread = [name for name in ("time", "episode") if name not in stored]
    frame = pl.concat([stored, new.drop(unread, strict=False)], how="diagonal_relaxed")
    if "time" in stored.columns:
        frame = frame.with_columns(pl.col("time").forward_fill().over("user").fill_null(0))
    return frame.with_columns(pl.col("feedback").fill_null(1.0))


def _encoded(frame: pl.DataFrame, items: IdMap, users: IdMap | None = None) -> Events:
    return Events.encode(frame, frame["part"].to_numpy(), items, users)
