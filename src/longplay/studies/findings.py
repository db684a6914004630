"""One table of a study's report."""

import polars as pl
from pydantic import BaseModel

from longplay.evaluation.metrics.intervals import Estimate


class Finding(BaseModel):
    title: str
    note: str = ""
    header: list[str]
    rows: list[list[str | float | None]]
    #: Beside `rows`, where they have intervals.
    intervals: list[list[Estimate | None]] = []
    #: By metric and then by world: (the metric, the return), both standardised within each log.
    scatter: dict[str, dict[str, tuple[list[float], list[float]]]] = {}


def as_finding(title: str, frame: pl.DataFrame, note: str = "") -> Finding:
    rows = [list(row) for row in frame.fill_nan(None).rows()]
    return Finding(title=title, note=note, header=frame.columns, rows=rows)
