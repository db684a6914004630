"""Typed frames as tables: from polars, pandas, rows, and whatever a typed format is read into."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from longplay.datasets.files.table import ROW, Table, unique_names
from longplay.errors import LongplayError

#: The column that an unnamed `DatetimeIndex` becomes.
TIME_INDEX = "DatetimeIndex"


def as_table(frame: pl.DataFrame, name: str) -> Table:
    cells = [field for column in frame for field in _fields(column)]
    names = unique_names([column.name for column in cells])
    return Table(pl.DataFrame(dict(zip(names, cells, strict=True))).with_row_index(ROW, 1), name)


def as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if isinstance(frame, pl.DataFrame):
        return frame
    is_rows = isinstance(frame, list) and frame and isinstance(frame[0], dict)
    if is_rows or isinstance(frame, dict):
        return pl.DataFrame(frame, strict=False, infer_schema_length=None)
    if not hasattr(frame, "iloc"):
        raise LongplayError(
            f"Expected a path, a data frame or a dict of columns, not a {type(frame).__name__}."
        )
    # Column by column, because polars' own conversion needs pyarrow.
    columns = [*_index_columns(frame), *((str(name), cells) for name, cells in frame.items())]
    names = unique_names([name for name, _ in columns])
    cells = (_from_pandas(column) for _, column in columns)
    return pl.DataFrame(dict(zip(names, cells, strict=True)))


def series_of(values: Sequence[Any]) -> pl.Series:
    """Python values as one column. A mix of numbers and text is text, and so is a UUID."""
    return _plain(pl.Series(values, strict=False))


def _fields(column: pl.Series) -> list[pl.Series]:
    """A nested column's fields, named like `properties.product_id`. A list stays one column."""
    if not isinstance(column.dtype, pl.Struct):
        return [_plain(column)]
    named = (each.alias(f"{column.name}.{each.name}") for each in column.struct.unnest())
    return [field for each in named for field in _fields(each)]


def _plain(column: pl.Series) -> pl.Series:
    """Durations as seconds, and bytes and Python objects as text."""
    if column.dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if column.dtype == pl.Object:
        cells = [None if cell is None else str(cell) for cell in column]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Binary:
        try:
            return column.cast(pl.String)
        except pl.exceptions.PolarsError:  # a packed id, such as a UUID's 16 bytes
            return column.bin.encode("hex")
    return column


def _index_columns(frame: Any) -> list[tuple[str, Any]]:
    """The levels of a pandas index that hold data: those with a name, or with times."""
    found = []
    for number, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(number)
        level = level.to_timestamp() if hasattr(level, "to_timestamp") else level  # periods
        name = TIME_INDEX if name is None and level.dtype.kind == "M" else name
        if name is not None and name not in frame.columns:
            found.append((str(name), level))
    return found


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind in "Mm":
        kind = "datetime64" if column.dtype.kind == "M" else "timedelta64"
        return pl.Series(column.to_numpy(dtype=f"{kind}[ns]"))
    if column.dtype.kind in "biuf" and not column.hasnans:
        return pl.Series(column.to_numpy())
    return series_of(column.to_numpy(dtype=object, na_value=None).tolist())
