"""Read a table's rows as events, column by column."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from longplay.datasets.columns.cells import as_attribute, read_ids, read_numbers
from longplay.datasets.columns.event_column import tells_events, with_event_column
from longplay.datasets.columns.event_names import (
    WORDS,
    likes_above_views,
    read_event_names,
    with_weights,
)
from longplay.datasets.columns.goals import goal_sum, read_goal
from longplay.datasets.columns.item_lists import with_a_row_for_each_item
from longplay.datasets.columns.missing import MISSING, NO_USER, blanked, without_missing_ids
from longplay.datasets.columns.roles import (
    LOG_ROLES,
    OWN_NAMES,
    TRACKER_NAMES,
    Columns,
    find_column,
    find_roles,
    fold,
    is_index,
    last_name,
    require,
    roles_by_position,
)
from longplay.datasets.columns.scales import without_non_ratings
from longplay.datasets.columns.shown import holds_lists, read_shown, with_ranking_ids
from longplay.datasets.columns.slates import misplaced, read_positions
from longplay.datasets.columns.threads import per_column
from longplay.datasets.columns.times import (
    counts_seconds,
    has_time_of_day,
    looks_like_times,
    read_times,
)
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.sources import Source
from longplay.datasets.files.table import Table
from longplay.datasets.log import Log
from longplay.errors import LongplayError, logger

_RECOMMENDED = ["true", "yes", "y", "recommended", "recommendation", "recommender", "rec"]
_OWN_CHOICE = ["false", "no", "n", "search", "organic", "own", "direct", "library"]
_SOURCES = dict.fromkeys(_RECOMMENDED, 1.0) | dict.fromkeys(_OWN_CHOICE, 0.0)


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
    table, item = with_a_row_for_each_item(table, reading.columns, remembered or {})
    parts, used = read_goal(table, reading.goal, bool(stated.goal)) if reading.goal else ({}, set())
    context = _context_columns(table, reading.context, bool(stated.context))
    if parts and reading.columns.get("feedback", "none") != "none":
        raise LongplayError("--goal takes the feedback's place. Leave feedback out of --columns.")
    # A column that was left out of the user's own file is not left out of the server's log.
    given = stated.columns if table.served else reading.columns
    given = {**given, "feedback": "none"} if parts else given
    given = {**given, "item": item} if item else given
    roles = _roles(table, given, remembered)
    if "shown" in roles and given.get("slate") != "none":
        table, roles = with_ranking_ids(table, roles)
    named = False
    if "feedback" not in without:
        roles, named = with_event_column(
            table, roles, reading.weights, given, remembered or {}, context.values()
        )
        if not named and table.has_header:  # only now does a tie for the feedback matter
            find_roles(table, LOG_ROLES, given, remembered)
    if named and not earlier:  # a model keeps these, so that later files are weighed alike
        weights = likes_above_views(table, roles["feedback"]) | reading.weights
        reading = reading.model_copy(update={"weights": weights})
    roles = {role: roles[role] for role in LOG_ROLES if role in roles and role not in without}
    # A user's own choice has none of these.
    of_picks = [roles[role] for role in ("slate", "position", "propensity") if role in roles]
    table = table.blanking(of_picks, MISSING)
    plain = [role for role in roles if role != "visitor" and not (named and role == "feedback")]
    read = per_column(lambda role: _read_role(table, role, roles, reading), len(table.frame), plain)
    cells = dict(zip(plain, read, strict=True))
    if named:
        needed = cells["item"].is_not_null()
        cells["feedback"] = read_event_names(table, roles["feedback"], reading.weights, needed)
    if "visitor" in roles:
        if (users := _with_visitors(table, roles["visitor"], cells["user"], given)) is None:
            del roles["visitor"]
        else:
            cells["user"] = users
    events = pl.DataFrame(
        {role: cells[role] for role in roles if role in cells}
        | parts
        | {f"context:{name}": as_attribute(read_ids(table, c)) for name, c in context.items()}
    )
    if "propensity" in roles:
        bad = (events["propensity"] <= 0) | (events["propensity"] > 1)
        bad = bad & events["recommended"].fill_null(True) if "recommended" in roles else bad
        table.refuse(roles["propensity"], bad, "is not a probability in (0, 1].")
    if (
        "time" in roles
        and not (reading.time_format or table.served)
        and counts_seconds(table.frame[roles["time"]])
    ):
        reading = reading.model_copy(update={"time_format": "seconds"})
    used |= {*roles.values(), *context.values()}
    ignored = tuple(column for column in table.columns if column not in used)
    if "time" not in roles.keys() | reading.columns.keys() and not earlier:
        _note_times(table, ignored)
    if parts:
        events, roles["feedback"] = events.with_columns(goal_sum(reading.goal)), "goal"
    if table.served and "feedback" in events:
        events = events.with_columns(passed_over=pl.col("feedback") == 0)
    return Log(
        events,
        roles,
        ignored=ignored,
        name=table.name,
        reading=reading,
        zero_is_ignored=table.served,
        traffic=table.traffic,
        forgotten=table.traffic.forgotten if table.traffic else {},
        named_events=named and tells_events(table, roles["feedback"]),
        copies=None if table.served else _copies(table, events, ignored),
    )


def _roles(table: Table, given: Columns, remembered: Mapping[str, str] | None) -> dict[str, str]:
    if not table.has_header and not set((remembered or {}).values()) <= set(table.columns):
        remembered = None  # positions do not carry over to a narrower file
    roles = find_roles(table, LOG_ROLES, given, remembered, unasked="feedback")
    if not table.has_header:
        stated = set(roles)
        roles = roles_by_position(table, roles, given)
        if set(roles) != stated:
            assumed = ", ".join(f"{role} = {column}" for role, column in roles.items())
            logger.warning(f"{table.name} has no header. Assumed: {assumed}. See --columns.")
    require(table, roles, "item")
    if "user" not in roles and (visitor := roles.pop("visitor", None)):
        tracked = last_name(visitor) in TRACKER_NAMES.split() and "user" not in given
        roles |= {"user": visitor} if tracked or "visitor" in given else {}
    if fold(roles["item"]) == "lineitemsku":  # Shopify's export of orders
        free = {fold(column): column for column in table.columns if column not in roles.values()}
        usual = {"user": "email", "basket": "name"}.items()
        roles = {r: free[name] for r, name in usual if name in free and r not in given} | roles
    guessed = roles.keys() - given.keys()
    for role in guessed & {"feedback", "position", "basket", "visitor"}:
        cells = table.frame[roles[role]]
        # A position may also be one in a track, in milliseconds.
        if cells.dtype.is_nested() or (role == "position" and misplaced(cells).any()):
            del roles[role]
    if "shown" in guessed and not holds_lists(table, roles["shown"], roles["item"]):
        del roles["shown"]
    return roles


def _with_visitors(table: Table, column: str, users: pl.Series, given: Columns) -> pl.Series | None:
    """Users, with the visitor's id where no one has logged in. None if that changes nothing."""
    if not users.has_nulls():
        return None
    visitors = blanked(read_ids(table, column))
    if "visitor" not in given and visitors.n_unique() < users.n_unique() / 2:
        return None  # so few that it is the id of a shop, or of a kind of device
    clashes = visitors.is_in(users.drop_nulls().unique().implode()).fill_null(False)
    return users.fill_null(visitors.zip_with(~clashes, "visitor " + visitors))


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


def _read_role(table: Table, role: str, roles: Mapping[str, str], reading: Reading) -> pl.Series:
    column = roles[role]
    if role != "shown" and table.frame[column].dtype.is_nested():
        return read_ids(table, column)  # which refuses it
    match role:
        case "time" if table.served:
            return table.frame[column]
        case "time":
            return read_times(table, column, reading.time_format)
        case "feedback":
            values = read_numbers(table, column, with_weights(WORDS, reading.weights))
            picks = bool(roles.keys() & {"slate", "position", "shown", "propensity", "recommended"})
            return without_non_ratings(table, column, values, reading.weights.values(), picks)
        case "propensity":
            return read_numbers(table, column)
        case "position":
            return read_positions(table, column)
        case "recommended":
            flags = read_numbers(table, column, with_weights(_SOURCES, reading.weights))
            table.refuse(column, ~flags.is_in([0.0, 1.0]), "is neither 0 nor 1.")
            return flags == (fold(column) not in OWN_NAMES.split())
        case "shown":
            return read_shown(table, column)
    ids = read_ids(table, column)
    if table.served or table.frame[column].dtype.is_numeric():
        return ids
    markers = [*MISSING, *NO_USER] if role == "user" else MISSING
    # Only a user or an item has a name, and a user who has a session too can do without one.
    if role == "item" or (role == "user" and not roles.keys() & {"episode", "visitor"}):
        return without_missing_ids(ids, table.name, markers)
    return blanked(ids, markers)


def _copies(table: Table, events: pl.DataFrame, ignored: tuple[str, ...]) -> pl.Series | None:
    """Without a time of day, a repeated row may well be a second event, and is kept."""
    if "time" not in events or not has_time_of_day(events["time"]):
        return None
    # An unnamed column is a row index, which tells every row apart and means nothing.
    named = [table.frame[c].alias(f" {c}") for c in ignored if not is_index(table, c)]
    rows = events.with_columns(named).with_columns(pl.selectors.nested().hash())
    hashes = rows.hash_rows()
    ordered = np.sort(hashes.to_numpy())
    if not len(twice := ordered[1:][ordered[1:] == ordered[:-1]]):
        return None
    suspects = hashes.is_in(pl.Series(twice).implode()).arg_true()
    again = ~rows[suspects].select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return pl.repeat(False, len(rows), eager=True).scatter(suspects, again)
