"""Open a file, database or frame as a table. What its columns mean is decided elsewhere."""

import csv
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import polars as pl

from longplay.datasets.files import databases, decisions, documents, workbooks
from longplay.datasets.files.addresses import shown, without_secrets
from longplay.datasets.files.delimited import as_utf8, read_delimited
from longplay.datasets.files.frames import as_polars, as_table
from longplay.datasets.files.parts import Part, parts_of
from longplay.datasets.files.table import PART, Table
from longplay.errors import LongplayError

#: A path, a URL, or a polars or pandas frame.
Source = str | os.PathLike[str] | pl.DataFrame | Any

#: How each typed format starts. Warehouses write them with no suffix.
_TYPED: dict[bytes, Callable[[io.BytesIO], pl.DataFrame]] = {
    b"PAR1\x15": pl.read_parquet,
    b"ARROW1\0": pl.read_ipc,
    b"Obj\x01": pl.read_avro,
}
_FAULTS = (
    OSError,
    UnicodeError,
    LookupError,
    RecursionError,
    csv.Error,
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,  # on some damaged files
)


@dataclass(frozen=True, repr=False)
class Location(os.PathLike[str]):
    """A path or URL, with what the user said about how to open it."""

    path: str
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    query: str | None = None

    def __fspath__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return shown(self.path)


def located(source: Source, **options: str | None) -> Source:
    """A path with the options of a `Location` attached. Any other source is left as it is."""
    if not isinstance(source, str | os.PathLike):
        return source
    place = source if isinstance(source, Location) else Location(os.fspath(source))
    return replace(place, **{name: value for name, value in options.items() if value})


def read_table(source: Source, is_name: Callable[[str], bool]) -> Table:
    """Read a frame, a database, a file, or many files as parts. `is_name` spots a header."""
    if not isinstance(source := located(source), Location):
        try:
            return as_table(as_polars(source), "The frame")
        except pl.exceptions.PolarsError as error:
            raise LongplayError(f"Cannot read the frame: {error}") from None
    name, tables = shown(source.path), []
    try:
        if kind := databases.kind_of(source.path):
            return as_table(databases.read_database(source.path, kind, source.query), name)
        for part in _with_decisions_joined(name, parts_of(source.path)):
            if source.query:
                raise LongplayError(
                    f"--query needs a SQLite or DuckDB file, or a PostgreSQL URL, and {name} is none."
                )
            name = part.name
            tables += [_with_partition(each, part) for each in _read_part(part, is_name, source)]
            name = shown(source.path)
        return _joined(name, tables)
    except _FAULTS as error:
        cause = without_secrets(str(error), source.path).strip().partition("\n")[0]
        raise LongplayError(f"Cannot read {name}: {cause}") from None


def _with_decisions_joined(name: str, parts: Iterator[Part]) -> Iterator[Part]:
    """A server's logs as one part, since a feedback may be in a later file than its decision."""
    served = []
    for part in parts:
        if decisions.START.match(part.data):
            served.append(part)
        else:
            yield part
    if len(served) > 1:
        served = [Part(name, b"\n".join(decisions.in_order([part.data for part in served])))]
    yield from served


def _read_part(part: Part, is_name: Callable[[str], bool], options: Location) -> list[Table]:
    """A part's tables: one for each sheet of a workbook, and none for an empty file."""
    name, data, suffix = part.name, part.data, PurePath(part.name).suffix.lower()
    if not data:
        return []
    if suffix in workbooks.SUFFIXES:
        tables = workbooks.read_sheets(name, data, is_name, options.sheet)
        return [replace(table, sparse=len(tables) > 1) for table in tables]
    if options.sheet:
        raise LongplayError(f"--sheet needs a workbook, and {name} is none.")
    for start, read in _TYPED.items():
        if data.startswith(start):
            return [as_table(read(io.BytesIO(data)), name)]
    if suffix in (".parquet", ".pq"):
        return [as_table(pl.read_parquet(data), name)]
    if decisions.START.match(data):
        events, traffic = decisions.join_decisions(data, name)
        return [replace(as_table(events, name), traffic=traffic)]
    data = as_utf8(data, options.encoding)
    if not data or data.isspace():
        return []
    if suffix in documents.SUFFIXES or documents.START.match(data):
        return [replace(as_table(documents.read_json(name, data, is_name), name), sparse=True)]
    return [read_delimited(name, data, is_name, options.separator)]


def _with_partition(table: Table, part: Part) -> Table:
    added = {name: value for name, value in part.partition.items() if name not in table.frame}
    if not added or not table.columns:
        return table
    cells = (pl.lit(value, pl.String).alias(name) for name, value in added.items())
    return replace(table, frame=table.frame.with_columns(cells))


def _joined(name: str, tables: list[Table]) -> Table:
    """Parts as one table. Their columns may come in any order."""
    tables = [each for each in tables if len(each.frame)] or [t for t in tables if t.columns][:1]
    if not tables:
        raise LongplayError(f"{name} is empty.")
    first, *others = tables
    for table in others:
        differing = set(table.columns) ^ set(first.columns)
        shared = set(table.columns) & set(first.columns)
        if differing and not (first.sparse and table.sparse and len(shared) >= 2):
            raise LongplayError(
                f"{first.name} and {table.name} have other columns (only one has "
                f"{min(differing)!r}), so they are not parts of one table. Name the one file "
                "that you mean, or a glob."
            )
    if not others:
        return first
    frames = [table.frame.with_columns(pl.lit(table.name).alias(PART)) for table in tables]
    frame, bare = pl.concat(frames, how="diagonal_relaxed"), all(table.bare for table in tables)
    return replace(first, frame=frame, name=name, bare=bare)
