"""What a user may say about a file, where it cannot be told from the file itself."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from longplay.settings import Settings
from longplay.tables.files import Source, read_table
from longplay.tables.roles import Columns, Spellings, fold, known_names
from longplay.tables.table import Table


class Reading(Settings):
    columns: Columns = {}
    encoding: str | None = None
    separator: str | None = None
    time_format: str | None = None
    #: The feedback that each event name stands for, over the defaults.
    weights: dict[str, float] = {}


def open_table(
    source: Source, spellings: Spellings, reading: Reading, also: Iterable[str] = ()
) -> Table:
    """Read a table whose header, if it has one, has some of these spellings or of `also`.

    Where a time is wanted, columns of year, month and day become one of dates.
    """
    names = known_names(spellings, reading.columns) | set(map(fold, also))
    table = read_table(
        source, lambda cell: fold(cell) in names, reading.encoding, reading.separator
    )
    columns = {fold(column): column for column in table.columns}
    times = " ".join(spellings.get("time", ())).split()
    if not times or columns.keys() & times or not {"year", "month", "day"} <= columns.keys():
        return table
    parts = [columns[part] for part in ("year", "month", "day")]
    date = pl.concat_str(pl.col(parts).cast(pl.String).str.strip_chars(), separator="-")
    return replace(table, frame=table.frame.with_columns(date=date).drop(parts))
