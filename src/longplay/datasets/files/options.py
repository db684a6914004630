"""What a user may say about a file, where it cannot be told from the file itself."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl
from pydantic import Field

from longplay.datasets.columns.roles import Columns, Spellings, fold, known_names
from longplay.datasets.files.frames import TIME_INDEX
from longplay.datasets.files.sources import Source, located, read_table
from longplay.datasets.files.table import Table
from longplay.settings import Settings


class Reading(Settings):
    columns: Columns = {}
    encoding: str | None = None
    separator: str | None = None
    time_format: str | None = None
    # These two choose rows of one source, and a query may name people, so no model file holds them.
    sheet: str | None = Field(None, exclude=True)
    query: str | None = Field(None, exclude=True, repr=False)
    #: The feedback that each event name stands for, over the defaults.
    weights: dict[str, float] = {}
    #: Weights of columns, or of event names, whose sum takes the feedback's place.
    goal: dict[str, float] = {}
    #: The columns that describe each request.
    context: list[str] = []

    def after(self, earlier: Reading) -> Reading:
        """This, with whatever it leaves open taken from how an earlier file was read."""
        unused = {role: name for role, name in earlier.columns.items() if name == "none"}
        changes = {
            "time_format": self.time_format or earlier.time_format,
            "weights": earlier.weights | self.weights,
            "columns": unused | dict(self.columns),
            "goal": self.goal or earlier.goal,
            "context": self.context or earlier.context,
        }
        return self.model_copy(update=changes)


def open_table(
    source: Source, spellings: Spellings, reading: Reading, also: Iterable[str] = ()
) -> Table:
    """Read a table whose header, if it has one, has some of these spellings or of `also`.

    Where a time is wanted and no column is one, an index of times or year, month and day give it.
    """
    names = known_names(spellings, reading.columns) | set(map(fold, also))
    options = {name: getattr(reading, name) for name in ("encoding", "separator", "sheet", "query")}
    table = read_table(located(source, **options), lambda cell: fold(cell) in names)
    columns = {fold(column): column for column in table.columns}
    times = " ".join(spellings.get("time", ())).split()
    if not times or columns.keys() & times:
        return table
    if TIME_INDEX in table.columns and "time" not in reading.columns:
        return replace(table, frame=table.frame.rename({TIME_INDEX: "time"}))
    if not {"year", "month", "day"} <= columns.keys():
        return table
    parts = [columns[part] for part in ("year", "month", "day")]
    date = pl.concat_str(pl.col(parts).cast(pl.String).str.strip_chars(), separator="-")
    return replace(table, frame=table.frame.with_columns(date=date).drop(parts))
