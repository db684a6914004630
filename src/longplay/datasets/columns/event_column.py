"""Find the column that says what kind of event each row is, and whether it is the feedback."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from longplay.datasets.columns.cells import as_words, loose_numbers, read_ids
from longplay.datasets.columns.event_names import ANSWERS, EVENTS, WORDS, names_in, with_weights
from longplay.datasets.columns.missing import blanked
from longplay.datasets.columns.roles import (
    AMOUNT_NAMES,
    EVENT_NAMES,
    LOOSE_AMOUNT_NAMES,
    LOOSE_EVENT_NAMES,
    QUANTITY_NAMES,
    RATING_NAMES,
    Columns,
    last_name,
)
from longplay.datasets.files.table import Table
from longplay.errors import logger

_MOST_KINDS = 200  # a column with more values holds ids
_SAMPLE = 10_000


def with_event_column(
    table: Table,
    roles: dict[str, str],
    weights: Mapping[str, float],
    given: Columns,
    remembered: Mapping[str, str],
    taken: Collection[str],
) -> tuple[dict[str, str], bool]:
    """The roles, with any column of event names as the feedback, and whether the feedback is one.

    Feedback that was `given`, or is `remembered` from an earlier file, keeps its place.
    """
    feedback = roles.get("feedback")
    chosen = "feedback" in given or (
        feedback is not None and feedback == remembered.get("feedback")
    )
    if not chosen and not table.served and (column := _event_column(table, roles, weights, taken)):
        return roles | {"feedback": column}, True
    if feedback is not None and not chosen and _is_a_rare_amount(table, roles):
        logger.warning(
            f"{table.name}: most rows have no {feedback!r}, so it is not the feedback. To keep only "
            f"the rows that have one, give --columns feedback={feedback}."
        )
        return {role: column for role, column in roles.items() if role != "feedback"}, False
    return roles, feedback is not None and _holds_names(table, feedback, weights if chosen else {})


def tells_events(table: Table, column: str) -> bool:
    """Whether a column of names holds events, which add up, and not grades such as `good`."""
    events = list(EVENTS.keys() - ANSWERS.keys())
    named = last_name(column) in EVENT_NAMES.split()
    return named or as_words(names_in(table, column)).is_in(events).any()


def _is_a_rare_amount(table: Table, roles: Mapping[str, str]) -> bool:
    """As revenue is among views. In a slate, a blank is no answer instead."""
    name = last_name(roles["feedback"])
    if name not in f"{LOOSE_AMOUNT_NAMES} {QUANTITY_NAMES}".split():
        return False
    if roles.keys() & {"slate", "shown", "recommended"}:
        return False
    sample = _sample(table, roles["item"])
    return blanked(read_ids(sample, roles["feedback"])).null_count() > len(sample.frame) / 2


def _sample(table: Table, item: str) -> Table:
    """Evenly spread rows. Those with no item, such as page views, are skipped anyway."""
    rows = table.frame[item].is_not_null().arg_true()
    return replace(table, frame=table.frame[rows.gather_every(1 + len(rows) // _SAMPLE)])


def _holds_names(table: Table, column: str, weights: Mapping[str, float]) -> bool:
    """Whether feedback is names or weighted codes, and not numbers or yes and no."""
    first = replace(table, frame=table.frame.head(_SAMPLE))
    cells = blanked(read_ids(first, column).unique()).drop_nulls()
    words, numeric = as_words(cells), cells.str.contains(r"^[^\pL]*\d")
    if numeric.any():
        # A weight such as 6=6 only says that a rare rating is real.
        codes = {name: weight for name, weight in weights.items() if name != f"{weight:g}"}
        return words.filter(numeric).is_in(list(with_weights({}, codes))).any()
    return last_name(column) in EVENT_NAMES.split() or not words.is_in(list(ANSWERS)).all()


def _event_column(
    table: Table, roles: Mapping[str, str], weights: Mapping[str, float], taken: Collection[str]
) -> str | None:
    """The column of event names, if it is to be the feedback in place of any in `roles`."""
    free = [
        column
        for column, dtype in table.frame.select(table.columns).schema.items()
        if column not in {*roles.values(), *taken} and not dtype.is_nested()
    ]
    if not free:
        return None
    sample = _sample(table, roles["item"])
    words = with_weights(WORDS, weights)
    fits = {column: fit for column in free if (fit := _fit(sample, column, roles, words))}
    if not fits:
        return None
    column, rival = max(fits, key=fits.__getitem__), roles.get("feedback")
    known, kinds = fits[column]
    if kinds == 1 and _is_constant(table, column, roles["item"]):  # it tells no row from another
        loose = rival is None or last_name(rival) in LOOSE_AMOUNT_NAMES.split()
        return column if known and loose else None
    if rival is None or not table.has_header or last_name(rival) in AMOUNT_NAMES.split():
        return column
    if _is_for_some_kinds(sample, rival, column):
        return column
    logger.warning(
        f"{table.name}: the feedback is {rival!r}, so the kinds of event in {column!r} count alike. "
        f"To weigh them instead, give --columns feedback={column}."
    )
    return None


def _fit(
    sample: Table, column: str, roles: Mapping[str, str], words: Mapping[str, float]
) -> tuple[int, int] | None:
    """How many known names and how many names it has, if it may be a column of event names."""
    name, dtype = last_name(column), sample.frame[column].dtype
    named = name in EVENT_NAMES.split()
    if not named and dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    cells = blanked(read_ids(sample, column))
    if not 0 < (kinds := cells.drop_nulls().n_unique()) <= _MOST_KINDS:
        return None
    folded = as_words(cells.drop_nulls())
    known = len(set(folded) & words.keys())
    if not named:  # then its values have to show it
        mostly_events = folded.is_in(list(EVENTS)).sum() > len(cells) / 2
        fits = mostly_events and len(set(folded) & EVENTS.keys()) > 1
    elif name in LOOSE_EVENT_NAMES.split() and not known:
        # It may be the item's type, or the user's.
        owners = [roles[role] for role in ("item", "user") if role in roles]
        fits = "feedback" not in roles and all(_varies(cells, sample.frame[c]) for c in owners)
    else:
        fits = True
    return (known, kinds) if fits else None


def _is_constant(table: Table, column: str, item: str) -> bool:
    rows = table.frame.select(column, item).drop_nulls()
    return len(names_in(replace(table, frame=rows), column)) == 1


def _varies(cells: pl.Series, owners: pl.Series) -> bool:
    pairs = pl.DataFrame({"owner": owners, "cell": cells}).drop_nulls().unique()
    return bool(pairs["owner"].is_duplicated().any())


def _is_for_some_kinds(sample: Table, feedback: str, column: str) -> bool:
    """Whether some kind of event never has this feedback, as views have no rating."""
    values = blanked(read_ids(sample, feedback))
    given = values.is_not_null()
    if last_name(feedback) in RATING_NAMES.split():
        given &= loose_numbers(values).ne_missing(0)
    rows = pl.DataFrame({"kind": sample.frame[column], "given": given})
    return not rows.group_by("kind").agg(pl.col("given").any())["given"].all()
