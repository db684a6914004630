"""A log: one row per event, in time order, with raw ids."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from longplay.errors import LongplayError
from longplay.tables.catalogue import Catalogue
from longplay.tables.cells import WORDS, as_words, read_ids, read_numbers
from longplay.tables.files import Source
from longplay.tables.reading import Reading, open_table
from longplay.tables.roles import (
    EVENT_NAMES,
    LOG_ROLES,
    find_roles,
    fold,
    require,
    roles_by_position,
)
from longplay.tables.table import Table
from longplay.tables.times import SECOND, counts_seconds, read_times

logger = logging.getLogger("longplay")

UserKind = Literal["user", "session", "row"]

_NO_ONE = ["NA", "N/A", "null", "NULL", "None", "NaN", "nan", "\\N"]


@dataclass(frozen=True)
class Log:
    """Events with a `user` and an `item`, and any of `feedback`, `time`, `episode`, `propensity`.

    Ids are text and times are nanoseconds since 1970. Events with equal times keep their order.
    """

    events: pl.DataFrame
    #: The source column of each role.
    columns: dict[str, str] = field(default_factory=dict)
    #: How many rows were left out, by reason.
    skipped: dict[str, int] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()
    name: str = "The log"
    reading: Reading = field(default_factory=Reading)
    #: What stands for a user: in a log that names none, each session, or each row.
    user_is: UserKind = "user"
    zero_is_ignored: bool = False
    #: Until the log is `complete`: which rows repeat an earlier one exactly.
    copies: pl.Series | None = None
    catalogue: Catalogue | None = None
    #: `user`, `item`, `tag`, `weight`, `time`.
    tags: pl.DataFrame | None = None

    def __len__(self) -> int:
        return len(self.events)

    def has(self, role: str) -> bool:
        return role in self.events.columns

    def in_time_order(self) -> "Log":
        if not self.has("time") or self.events["time"].is_sorted():
            return self
        return replace(self, events=self.events.sort("time", maintain_order=True))


def read_events(
    source: Source,
    reading: Reading,
    remembered: Mapping[str, str] | None = None,
    earlier: Reading | None = None,
    without: Iterable[str] = (),
) -> Log:
    """Every row of a table of events, in the file's order. Only the item is required.

    `remembered` are the columns of an earlier file, and `earlier` is how that was read.
    """
    table = open_table(source, LOG_ROLES, reading, (remembered or {}).values())
    if earlier:
        unused = {role: name for role, name in earlier.columns.items() if name == "none"}
        changes = {
            "time_format": reading.time_format or earlier.time_format,
            "weights": earlier.weights | reading.weights,
            "columns": unused | dict(reading.columns),
        }
        reading = reading.model_copy(update=changes)
    if not table.has_header and not set((remembered or {}).values()) <= set(table.columns):
        remembered = None  # positions do not carry over to a narrower file
    roles = find_roles(table, LOG_ROLES, reading.columns, remembered)
    if not table.has_header:
        stated = set(roles)
        roles = roles_by_position(table, roles, reading.columns)
        if set(roles) != stated:
            assumed = ", ".join(f"{role} = {column}" for role, column in roles.items())
            logger.warning(f"{table.name} has no header. Assumed: {assumed}. See --columns.")
    require(table, roles, "item")
    if "feedback" not in roles.keys() | reading.columns.keys() and (
        named := _event_column(table, reading)
    ):
        roles["feedback"] = named
    roles = {role: roles[role] for role in LOG_ROLES if role in roles and role not in without}
    events = pl.DataFrame(
        {role: _read_role(table, role, column, reading) for role, column in roles.items()}
    )
    if "time" in roles and not reading.time_format and counts_seconds(table.frame[roles["time"]]):
        reading = reading.model_copy(update={"time_format": "seconds"})
    ignored = tuple(column for column in table.columns if column not in roles.values())
    copies = None if table.served else _copies(table, events, ignored)
    return Log(
        events, roles, {}, ignored, table.name, reading, zero_is_ignored=table.served, copies=copies
    )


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
    events, user_is = _with_users(replace(log, events=events))
    for role in ("item", "user", "feedback", "time"):
        if role in events.columns and (count := events[role].null_count()):
            skipped[f"no {role}"] = count
            events = events.drop_nulls(role)
    if events.is_empty():
        raise LongplayError(f"{log.name} has no events: every row was skipped ({skipped}).")
    if skipped:
        reasons = ", ".join(f"{count:,} with {reason}" for reason, count in skipped.items())
        logger.warning(f"{log.name}: skipped rows: {reasons}.")
    columns = {role: column for role, column in log.columns.items() if role not in blank}
    return replace(
        log, events=events, skipped=skipped, columns=columns, user_is=user_is, copies=None
    ).in_time_order()


def k_core(log: Log, least: int) -> Log:
    """Drop users and items with fewer than `least` events, until none is left to drop."""
    events = log.events
    enough = (pl.len().over("user") >= least) & (pl.len().over("item") >= least)
    while len(kept := events.filter(enough)) < len(events):
        events = kept
    if events.is_empty():
        raise LongplayError(f"No events are left by --min-events {least}. Lower it.")
    dropped = {f"fewer than {least} events": len(log) - len(events)}
    return replace(log, events=events, skipped=log.skipped | dropped)


def _read_role(table: Table, role: str, column: str, reading: Reading) -> pl.Series:
    if role == "time":
        return read_times(table, column, reading.time_format)
    if role not in ("feedback", "propensity"):
        return read_ids(table, column)
    numbers = read_numbers(table, column, _words(reading) if role == "feedback" else None)
    if role == "propensity":
        table.refuse(column, (numbers <= 0) | (numbers > 1), "is not a probability in (0, 1].")
    return numbers


def _words(reading: Reading) -> dict[str, float]:
    given = pl.Series(list(reading.weights), dtype=pl.String)
    return WORDS | dict(zip(as_words(given), reading.weights.values(), strict=True))


def _event_column(table: Table, reading: Reading) -> str | None:
    """A column of event names, such as `view` and `addtocart`."""
    for column in table.columns:
        cells = table.frame[column].head(10_000)
        named = fold(column) in EVENT_NAMES.split() and not cells.dtype.is_nested()
        if named and as_words(cells).is_in(list(_words(reading))).any():
            return column
    return None


def _copies(table: Table, events: pl.DataFrame, ignored: tuple[str, ...]) -> pl.Series | None:
    """Without a time of day, a repeated row may well be a second event, and is kept."""
    if "time" not in events or not (events["time"].head(100_000) % (86_400 * SECOND) > 0).any():
        return None
    # An unnamed column is a row index, which tells every row apart and means nothing.
    named = [
        table.frame[c].alias(f" {c}")
        for c in ignored
        if not (table.has_header and fold(c) in ("column1", "unnamed0"))
    ]
    rows = events.with_columns(named)
    hashes = rows.hash_rows()
    ordered = np.sort(hashes.to_numpy())
    suspects = hashes.is_in(
        pl.Series(ordered[1:][ordered[1:] == ordered[:-1]]).implode()
    ).arg_true()
    if suspects.is_empty():
        return None
    again = ~rows[suspects].select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return pl.repeat(False, len(rows), eager=True).scatter(suspects, again)


def _with_users(log: Log) -> tuple[pl.DataFrame, UserKind]:
    events = log.events
    if log.has("user") and (nameless := events["user"].is_in(_NO_ONE)).any():
        # Beside numbers or sessions, `NA` is a missing value. Among names, it may be one.
        rest = events["user"].filter(~nameless).head(1000)
        if log.has("episode") or rest.cast(pl.Float64, strict=False).count() == rest.count():
            events = events.with_columns(user=events["user"].set(nameless, None))
    if log.has("episode"):
        if not log.has("user") or events["user"].null_count() > len(events) / 2:
            return events.with_columns(user="episode"), "session"
        return events.with_columns(pl.col("user").fill_null("session " + pl.col("episode"))), "user"
    if log.has("user"):
        return events, "user"
    if log.has("propensity"):
        row = pl.int_range(1, pl.len() + 1).cast(pl.String)
        return events.with_columns(user=row, episode=row), "row"
    others = f" Columns not used: {', '.join(log.ignored)}." if log.ignored else ""
    raise LongplayError(
        f"{log.name} has no user or session column.{others} Name one with --columns user=NAME."
    )
