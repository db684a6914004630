"""A compound goal: a weighted sum of several columns, or of several named events."""

from collections.abc import Mapping
from itertools import chain

import polars as pl

from longplay.datasets.columns.cells import as_words, read_numbers
from longplay.datasets.columns.event_names import WORDS
from longplay.datasets.columns.roles import EVENT_NAMES, fold, last_name
from longplay.datasets.files.table import Table
from longplay.errors import unknown


def read_goal(
    table: Table, goal: Mapping[str, float], required: bool
) -> tuple[dict[str, pl.Series], set[str]]:
    """The column `goal`, a struct of the parts, and the source columns that they came from.

    In a file that is read by an earlier one's goal, parts are not `required`.
    """
    columns = {fold(column): column for column in table.columns}
    kinds = (
        c for name in [*EVENT_NAMES.split(), "name"] for c in table.columns if last_name(c) == name
    )
    words = {c: as_words(table.frame[c]) for c in kinds if not table.frame[c].dtype.is_nested()}
    parts, used = {}, set()
    for name in goal:
        word = as_words(pl.Series([name]))[0]
        if column := columns.get(fold(name)):
            parts[name] = read_numbers(table, column, WORDS).fill_null(0)
        elif column := next((c for c in words if (words[c] == word).any()), None):
            parts[name] = (words[column] == word).fill_null(False).cast(pl.Float64)
        elif required:
            events = chain(*(each.drop_nulls().unique().sort().head(20) for each in words.values()))
            raise unknown(f"column of --goal in {table.name}:", name, [*table.columns, *events])
        used |= {column} if column else set()
    if not parts and not any(each.is_in(list(WORDS)).any() for each in words.values()):
        return {}, set()
    nothing = pl.zeros(len(table.frame), pl.Float64, eager=True)
    goal_parts = pl.DataFrame({name: parts.get(name, nothing) for name in goal})
    return {"goal": goal_parts.to_struct()}, used


def goal_sum(goal: Mapping[str, float]) -> pl.Expr:
    """
    >>> parts = pl.DataFrame({"goal": [{"click": 1.0, "buy": 0.0}, {"click": 1.0, "buy": 1.0}]})
    >>> parts.select(goal_sum({"click": 1, "buy": 10})).to_series().to_list()
    [1.0, 11.0]
    """
    terms = (pl.col("goal").struct.field(name) * weight for name, weight in goal.items())
    return pl.sum_horizontal(terms).alias("feedback")
