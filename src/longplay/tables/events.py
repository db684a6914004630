"""Read a table's rows as events, column by column."""

import logging
from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from longplay.errors import LongplayError
from longplay.tables.cells import MISSING, WORDS, as_words, read_ids, read_numbers
from longplay.tables.files import Source
from longplay.tables.goals import goal_sum, read_goal
from longplay.tables.log import Log
from longplay.tables.reading import Reading, open_table
from longplay.tables.roles import (
    EVENT_NAMES,
    LOG_ROLES,
    OWN_NAMES,
    find_column,
    find_roles,
    fold,
    is_index,
    require,
    roles_by_position,
)
from longplay.tables.slates import misplaced, read_positions
from longplay.tables.table import Table
from longplay.tables.threads import per_column
from longplay.tables.times import counts_seconds, has_time_of_day, looks_like_times, read_times

logger = logging.getLogger("longplay")

_SOURCES = {
    **dict.fromkeys(
        ["true", "yes", "y", "recommended", "recommendation", "recommender", "rec"], 1.0
    ),
    **dict.fromkeys(["false", "no", "n", "search", "organic", "own", "direct", "library"], 0.0),
}


def read_events(
    source: Source,
    reading: Reading,
    remembered: Mapping[str, str] | None = None,
    earlier: Reading | None = None,
    without: Iterable[str] = (),
) -> Log:
    """Every row of a table of events, in the file's order. Only the item is required.

    `remembered` are the columns of an earlier file, and `earlier` is how that was read. This one
    may lack that one's goal and context.
    """
    stated, reading = reading, reading.after(earlier) if earlier else reading
    names = [*(remembered or {}).values(), *reading.goal, *reading.context]
    table = open_table(source, LOG_ROLES, reading, names)
    parts, used = read_goal(table, reading.goal, bool(stated.goal)) if reading.goal else ({}, set())
    context = _context_columns(table, reading.context, bool(stated.context))
    if parts and reading.columns.get("feedback", "none") != "none":
        raise LongplayError("--goal takes the feedback's place. Leave feedback out of --columns.")
    given = {**reading.columns, "feedback": "none"} if parts else reading.columns
    roles = _roles(table, reading.model_copy(update={"columns": given}), remembered)
    roles = {role: roles[role] for role in LOG_ROLES if role in roles and role not in without}
    # A user's own choice has none of these.
    table = table.blanking(
        [roles[r] for r in ("slate", "position", "propensity") if r in roles], MISSING
    )
    cells = per_column(
        lambda role: _read_role(table, role, roles[role], reading), len(table.frame), roles
    )
    events = pl.DataFrame(
        dict(zip(roles, cells, strict=True))
        | parts
        | {f"context:{name}": read_ids(table, column) for name, column in context.items()}
    )
    if "propensity" in roles:
        bad = (events["propensity"] <= 0) | (events["propensity"] > 1)
        bad = bad & events["recommended"].fill_null(True) if "recommended" in roles else bad
        table.refuse(roles["propensity"], bad, "is not a probability in (0, 1].")
    if "time" in roles and not reading.time_format and counts_seconds(table.frame[roles["time"]]):
        reading = reading.model_copy(update={"time_format": "seconds"})
    used |= {*roles.values(), *context.values()}
    ignored = tuple(column for column in table.columns if column not in used)
    if "time" not in roles.keys() | reading.columns.keys() and not earlier:
        _note_times(table, ignored)
    if parts:
        events, roles["feedback"] = events.with_columns(goal_sum(reading.goal)), "goal"
    return Log(
        events,
        roles,
        ignored=ignored,
        name=table.name,
        reading=reading,
        zero_is_ignored=table.served,
        copies=None if table.served else _copies(table, events, ignored),
    )


def _roles(table: Table, reading: Reading, remembered: Mapping[str, str] | None) -> dict[str, str]:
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
    if "position" in roles.keys() - reading.columns.keys():
        cells = table.frame[roles["position"]]
        if misplaced(cells).any():  # such as a position in a track, in milliseconds
            del roles["position"]
    return roles


def _note_times(table: Table, ignored: tuple[str, ...]) -> None:
    for column in ignored:
        if not table.frame[column].dtype.is_nested() and looks_like_times(table.frame[column]):
            logger.warning(
                f"{table.name}: no column is named as a time, so rows count in the file's order. "
                f"If {column!r} says when each happened, give --columns time={column}."
            )
            return


def _context_columns(table: Table, names: list[str], required: bool) -> dict[str, str]:
    present = set(map(fold, table.columns))
    return {name: find_column(table, name) for name in names if required or fold(name) in present}


def _read_role(table: Table, role: str, column: str, reading: Reading) -> pl.Series:
    match role:
        case "time":
            return read_times(table, column, reading.time_format)
        case "feedback":
            return read_numbers(table, column, _words(WORDS, reading))
        case "propensity":
            return read_numbers(table, column)
        case "position":
            return read_positions(table, column)
        case "recommended":
            flags = read_numbers(table, column, _words(_SOURCES, reading))
            table.refuse(column, ~flags.is_in([0.0, 1.0]), "is neither 0 nor 1.")
            return flags == (fold(column) not in OWN_NAMES.split())
    return read_ids(table, column)


def _words(usual: Mapping[str, float], reading: Reading) -> dict[str, float]:
    given = pl.Series(list(reading.weights), dtype=pl.String)
    return {**usual, **dict(zip(as_words(given), reading.weights.values(), strict=True))}


def _event_column(table: Table, reading: Reading) -> str | None:
    """A column of event names, such as `view` and `addtocart`."""
    for column in table.columns:
        cells = table.frame[column].head(10_000)
        named = fold(column) in EVENT_NAMES.split() and not cells.dtype.is_nested()
        if named and as_words(cells).is_in(list(_words(WORDS, reading))).any():
            return column
    return None


def _copies(table: Table, events: pl.DataFrame, ignored: tuple[str, ...]) -> pl.Series | None:
    """Without a time of day, a repeated row may well be a second event, and is kept."""
    if "time" not in events or not has_time_of_day(events["time"]):
        return None
    # An unnamed column is a row index, which tells every row apart and means nothing.
    named = [table.frame[c].alias(f" {c}") for c in ignored if not is_index(table, c)]
    rows = events.with_columns(named)
    hashes = rows.hash_rows()
    ordered = np.sort(hashes.to_numpy())
    if not len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        return None
    suspects = hashes.is_in(pl.Series(twice).implode()).arg_true()
    again = ~rows[suspects].select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return pl.repeat(False, len(rows), eager=True).scatter(suspects, again)
