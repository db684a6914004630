"""Open a file or frame as a table. What its columns mean is decided elsewhere."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from longplay.errors import LongplayError
from longplay.tables import decisions
from longplay.tables.delimited import as_utf8, read_delimited
from longplay.tables.parts import parts_of
from longplay.tables.table import PART, ROW, Table, unique_names

#: A path, or a polars or pandas frame.
Source = str | PathLike[str] | pl.DataFrame | Any


def read_table(
    source: Source,
    is_name: Callable[[str], bool],
    encoding: str | None = None,
    separator: str | None = None,
) -> Table:
    """Read a frame, a file, or a folder, glob or archive of parts. `is_name` spots a header."""
    if not isinstance(source, str | PathLike):
        return _numbered(_as_polars(source), "The frame")
    name, tables = str(source), []
    try:
        for name, data in _with_decisions_joined(str(source), parts_of(Path(source).expanduser())):
            tables.append(_read_part(name, data, is_name, encoding, separator))
            if tables[-1].columns != tables[0].columns:
                raise LongplayError(
                    f"{tables[0].name} and {name} have other columns, so they are not parts of one "
                    "table. Name the one file that you mean."
                )
    except (OSError, UnicodeError, LookupError, csv.Error, pl.exceptions.PolarsError) as error:
        raise LongplayError(f"Cannot read {name}: {str(error).splitlines()[0]}") from None
    if len(tables) == 1:
        return tables[0]
    frames = [table.frame.with_columns(pl.lit(table.name).alias(PART)) for table in tables]
    frame, bare = pl.concat(frames, how="vertical_relaxed"), all(table.bare for table in tables)
    return replace(tables[0], frame=frame, name=str(source), bare=bare)


def _with_decisions_joined(
    name: str, parts: Iterator[tuple[str, bytes]]
) -> Iterator[tuple[str, bytes]]:
    """A server's logs as one part, since a feedback may be in a later file than its decision."""
    served = []
    for part in parts:
        if decisions.START.match(part[1]):
            served.append(part)
        else:
            yield part
    if served:
        yield served[0] if len(served) == 1 else (name, b"\n".join(data for _, data in served))


def _read_part(
    name: str,
    data: bytes,
    is_name: Callable[[str], bool],
    encoding: str | None,
    separator: str | None,
) -> Table:
    suffix = Path(name).suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _numbered(pl.read_parquet(data), name)
    if suffix == ".xlsx":  # as text, so that a title above its header is found in the same way
        return read_delimited(
            name, _first_sheet(data).write_csv(include_header=False).encode(), is_name, ","
        )
    if decisions.START.match(data):
        return replace(_numbered(decisions.join_decisions(data, name), name), served=True)
    data = as_utf8(data, encoding)
    if suffix in (".jsonl", ".ndjson", ".json"):
        read = pl.read_json if data.lstrip().startswith(b"[") else pl.read_ndjson
        return _numbered(read(data, infer_schema_length=None), name)
    return read_delimited(name, data, is_name, separator)


def _first_sheet(data: bytes) -> pl.DataFrame:
    import fastexcel

    try:
        return (
            fastexcel.read_excel(data).load_sheet(0, header_row=None, dtypes="string").to_polars()
        )
    except fastexcel.FastExcelError as error:
        raise OSError(error) from None


def _numbered(frame: pl.DataFrame, name: str) -> Table:
    cells = [field for column in frame for field in _fields(column)]
    names = unique_names([column.name for column in cells])
    return Table(pl.DataFrame(dict(zip(names, cells, strict=True))).with_row_index(ROW, 1), name)


def _fields(column: pl.Series) -> list[pl.Series]:
    """A nested column's fields, named like `properties.product_id`. A list stays one column."""
    if not isinstance(column.dtype, pl.Struct):
        return [column]
    named = (
        column.struct.field(name).alias(f"{column.name}.{name}") for name in column.struct.fields
    )
    return [field for each in named for field in _fields(each)]


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, dict) or (
        isinstance(frame, list) and frame and isinstance(frame[0], dict)
    ):
        return pl.DataFrame(frame, strict=False, infer_schema_length=None)
    if not hasattr(frame, "iloc"):
        raise LongplayError(
            f"Expected a path, a data frame or a dict of columns, not a {type(frame).__name__}."
        )
    # Column by column, because polars' own conversion needs pyarrow.
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        return pl.Series(name, column.to_numpy(dtype="datetime64[ns]"))
    if column.dtype.kind in "biuf" and not column.hasnans:
        return pl.Series(name, column.to_numpy())
    return pl.Series(name, column.to_numpy(dtype=object, na_value=None).tolist(), strict=False)
