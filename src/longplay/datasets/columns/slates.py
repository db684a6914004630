"""Rows that were shown together: find them, fold each item's rows into one, and put them in order."""

from dataclasses import dataclass

import polars as pl

from longplay.datasets.columns.cells import loose_numbers
from longplay.datasets.columns.missing import MISSING
from longplay.datasets.columns.times import has_time_of_day
from longplay.datasets.files.table import Table
from longplay.errors import LongplayError, logger

MOST_POSITIONS = 1000
_MANY_IGNORED = 0.2  # of all rows


def read_positions(table: Table, column: str) -> pl.Series:
    """Counted from 0, whether the file counts from 0 or from 1. A blank, or -1, is none."""
    problem = f"is not a position: a whole number from 0 to {MOST_POSITIONS:,}."
    table.refuse(column, misplaced(table.frame[column]), problem)
    places = loose_numbers(table.frame[column]).cast(pl.Int16)
    places = places.set(places < 0, None)
    return places - int(places.min() != 0)


def misplaced(cells: pl.Series) -> pl.Series:
    """The cells that cannot be positions."""
    numbers = loose_numbers(cells)
    bad = (numbers % 1 != 0) | ~numbers.is_between(-1, MOST_POSITIONS)
    if not numbers.has_nulls():
        return bad
    return bad.fill_null(~cells.cast(pl.String).str.strip_chars().is_in(["", *MISSING]))


def leads(events: pl.DataFrame) -> pl.Expr:
    """Whether each row is the first of its slate, or in none. A slate's rows must be adjacent."""
    keys = [name for name in ("user", "episode", "slate") if name in events]
    changed = (pl.col(name).ne_missing(pl.col(name).shift()) for name in keys)
    return pl.any_horizontal(*changed, pl.col("slate").is_null())


def implied_slates(events: pl.DataFrame) -> pl.Series | None:
    """Slate ids, if many unclicked rows share a user and a time."""
    if not {"time", "feedback"} <= set(events.columns):
        return None
    ignored = events["feedback"] == 0
    if ignored.sum() < _MANY_IGNORED * len(events):
        return None
    if "position" not in events and not has_time_of_day(events["time"]):
        return None  # a day's rows were not shown together
    together = events.select(pl.len().over("user", "time") > 1).to_series()
    if (together & ignored).sum() < ignored.sum() / 2:
        return None
    return events["time"].cast(pl.String)


@dataclass(frozen=True)
class SlateBuilder:
    """How to make slates of one log's rows."""

    name: str
    #: Whether the rows of one item are named events that add up, such as a click and a purchase.
    adds_up: bool
    #: Whether the log names its slates. Implied ones may be two lists shown in one second.
    declared: bool
    goal: tuple[str, ...] = ()

    def apply(self, events: pl.DataFrame) -> pl.DataFrame:
        """One row for each slate and item, with the slate's first time, top position first."""
        slate = ["user", "slate"]
        if "episode" in events and self._clash(events, slate) is not None:
            slate.append("episode")  # slates are numbered afresh in each session
        if self.declared and (clash := self._clash(events, slate)) is not None:
            raise LongplayError(
                f"{self.name}: the slate {clash['slate']!r} has the items {clash['items'][0]!r} and "
                f"{clash['items'][1]!r} in one position. Give each list its own slate id, or read "
                "it with --columns position=none."
            )
        events = events.with_row_index("row")
        if "time" in events:
            events = events.sort("time", maintain_order=True)
        first = pl.col("row").min().over(slate)
        first = pl.when(pl.col("slate").is_null()).then("row").otherwise(first)
        events = events.with_columns(row=first)
        shared = [c for c in events.columns if c in ("time", "episode") or c.startswith("context:")]
        events = events.with_columns(pl.col(shared).drop_nulls().first().over("row"))
        if events.select(pl.struct("row", "item").n_unique()).item() < len(events):
            others = [name for name in events.columns if name not in ("row", "item")]
            events = events.group_by("row", "item").agg(map(self._folded, others))
        order = [name for name in ("time", "row", "position", "item") if name in events]
        return events.sort(order, nulls_last=True).drop("row")

    def _folded(self, name: str) -> pl.Expr:
        column = pl.col(name)
        if name == "feedback" and self.adds_up:
            return column.unique().sum()
        if name == "goal":
            parts = (_farthest(column.struct.field(part)).alias(part) for part in self.goal)
            return pl.struct(parts).alias(name)
        return _farthest(column) if name == "feedback" else column.drop_nulls().first()

    @staticmethod
    def _clash(events: pl.DataFrame, slate: list[str]) -> dict | None:
        if "position" not in events:
            return None
        placed = events.drop_nulls(["slate", "position"])
        places = placed.select(pl.struct(*slate, "position").is_duplicated()).to_series()
        shared = placed.filter(places).group_by(*slate, "position", maintain_order=True)
        clashes = shared.agg(items=pl.col("item").unique(maintain_order=True))
        clashes = clashes.filter(pl.col("items").list.len() > 1)
        return clashes.row(0, named=True) if len(clashes) else None


def _farthest(values: pl.Expr) -> pl.Expr:
    """The one that is farthest from 0."""
    return pl.when(values.max() >= -values.min()).then(values.max()).otherwise(values.min())


def with_own_choices(events: pl.DataFrame, name: str) -> pl.DataFrame:
    """Mark every row as recommended or not. A user's own choice is in no slate and no position."""
    in_slate = pl.col("slate").is_not_null() if "slate" in events else pl.lit(True)
    if "recommended" in events:
        events = events.with_columns(pl.col("recommended").fill_null(in_slate))
    elif "slate" in events and (outside := events["slate"].null_count()):
        logger.warning(
            f"{name}: {outside:,} rows are in no slate, and count as users' own choices."
        )
        events = events.with_columns(recommended=in_slate)
    else:
        return events
    shown = [column for column in ("slate", "position", "propensity") if column in events]
    return events.with_columns(
        pl.when("recommended").then(column).alias(column) for column in shown
    )


def without_blanks(events: pl.DataFrame) -> pl.DataFrame:
    """No feedback in a slate is no answer. Among clicks, an own choice with none is a click."""
    feedback = events["feedback"]
    if "slate" in events:
        feedback = feedback.set(feedback.is_null() & events["slate"].is_not_null(), 0)
    if "recommended" in events and (feedback == 0).any() and (feedback > 0).any():
        least = feedback.filter(feedback > 0).min()
        feedback = feedback.set(feedback.is_null() & ~events["recommended"], least)
    return events.with_columns(feedback)
