"""From a table's rows to events: each has a user, lacks no value, and is in its place."""

from dataclasses import replace

import numpy as np
import polars as pl

from longplay.datasets.columns.goals import goal_sum
from longplay.datasets.columns.roles import EVENT_NAMES, RATING_NAMES
from longplay.datasets.columns.shown import with_shown_rows
from longplay.datasets.columns.slates import (
    SlateBuilder,
    implied_slates,
    leads,
    with_own_choices,
    without_blanks,
)
from longplay.datasets.log import Log, UserKind
from longplay.errors import LongplayError, logger

_SAMPLE = 1 << 16  # rows that tell whether each user's are together


def complete(log: Log) -> Log:
    """Give every event a user, skip and count those that lack a value, and sort by time."""
    if log.events.is_empty():
        raise LongplayError(f"{log.name} has no events.")
    # A column with nothing in it is no column.
    blank = [c.name for c in log.events if c.name != "item" and c.null_count() == len(c)]
    events, skipped = log.events.drop(blank), dict(log.skipped)
    if log.copies is not None:
        events = events.filter(~log.copies)
        skipped["an exact duplicate"] = int(log.copies.sum())
    if "shown" in events:
        if log.named_events and "feedback" in events:
            # Beside rankings and clicks, a row that names no event describes an item.
            kept = events.filter(pl.any_horizontal(pl.col("feedback", "shown").is_not_null()))
            skipped |= {"no event name": len(events) - len(kept)} if len(kept) < len(events) else {}
            events = kept
        events = with_shown_rows(events)
    events, user_is = _with_users(replace(log, events=events))
    events = with_own_choices(events, log.name)
    if "feedback" in events and events["feedback"].has_nulls():
        events = without_blanks(events)
    for role in ("item", "user", "feedback", "time"):
        if role in events.columns and (count := events[role].null_count()):
            skipped[f"no {role}"] = count
            events = events.drop_nulls(role)
    if events.is_empty():
        raise LongplayError(f"{log.name} has no events: every row was skipped ({skipped}).")
    if skipped:
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in skipped.items())
        logger.warning(f"{log.name}: skipped rows: {reasons}.")
    if "time" in events and _runs_backwards(events["time"], events["user"]):
        events = events.reverse()  # so that rows with equal times run forwards too
    columns = {role: column for role, column in log.columns.items() if role not in blank}
    log = replace(
        log, events=events, skipped=skipped, columns=columns, user_is=user_is, copies=None
    )
    return _in_slates(log).in_time_order()


def _in_slates(log: Log) -> Log:
    events, feedback = log.events, log.feedback_name
    if not log.has("slate"):
        unwanted = "slate" in log.reading.columns or feedback in RATING_NAMES.split()
        if unwanted or (slates := implied_slates(events)) is None:
            return log
        logger.warning(
            f"{log.name}: many unclicked rows share a user and a time, so each such group is read "
            "as a slate. If they were not shown together, give --columns slate=none."
        )
        events = with_own_choices(events.with_columns(slate=slates), log.name)
    adds_up = feedback in EVENT_NAMES.split()
    folded = SlateBuilder(log.name, adds_up, log.has("slate"), log.goal).apply(events)
    if log.goal:
        folded = folded.with_columns(goal_sum(log.reading.goal))
    together = not folded.select(leads(folded).all()).item()
    return replace(
        log,
        events=folded.select(events.columns),
        folded=len(events) - len(folded),
        zero_is_ignored=log.zero_is_ignored or (together and log.has("feedback")),
    )


def _with_users(log: Log) -> tuple[pl.DataFrame, UserKind]:
    events = log.events
    if log.has("user"):
        for role, word in (("episode", "session "), ("basket", "basket ")):
            if log.has(role) and events["user"].has_nulls():
                events = events.with_columns(pl.col("user").fill_null(word + pl.col(role)))
        return events, "user"
    if log.has("episode"):
        return events.with_columns(user="episode"), "session"
    if log.has("slate"):
        return events.with_columns(user="slate", episode="slate"), "session"
    if log.has("propensity"):
        row = pl.int_range(1, pl.len() + 1).cast(pl.String)
        return events.with_columns(user=row, episode=row), "row"
    if log.has("basket"):
        return events.with_columns(user="basket", episode="basket"), "session"
    others = f" Columns not used: {', '.join(log.ignored)}." if log.ignored else ""
    raise LongplayError(
        f"{log.name} has no user or session column.{others} Name one with --columns user=NAME."
    )


def _runs_backwards(times: pl.Series, users: pl.Series) -> bool:
    """Whether a file has its newest rows first: all through, or user by user.

    Nine steps in ten must go back, which allows for late rows and for the starts of parts.

    >>> _runs_backwards(pl.Series([5, 5, 4, 9, 8]), pl.Series(["a", "a", "a", "b", "b"]))
    True
    """
    if times.is_sorted():
        return False
    first = users.head(_SAMPLE)
    steps = times.head(_SAMPLE).diff().filter(first == first.shift()).to_numpy()
    if len(steps) >= len(first) / 2 and steps.any():  # each user's rows are together
        return bool((steps < 0).sum() > 9 * (steps > 0).sum())
    keys = times.to_numpy()
    return bool(np.count_nonzero(keys[1:] < keys[:-1]) > 9 * np.count_nonzero(keys[1:] > keys[:-1]))
