"""A query's rows from SQLite, DuckDB or PostgreSQL. Each is opened read-only."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from longplay.datasets.files.addresses import check_login, local_path, scheme_of, shown
from longplay.datasets.files.frames import series_of
from longplay.datasets.files.parts import MOST_BYTES, check_size
from longplay.datasets.files.table import unique_names
from longplay.errors import LongplayError, need_extra

_ROWS_AT_ONCE = 50_000
_SQLITE_TABLES = (
    "select null, name from sqlite_master where type in ('table', 'view') "
    "and substr(name, 1, 7) != 'sqlite_' order by name"
)
_STANDARD_TABLES = (
    "select table_schema::text, table_name::text from information_schema.tables "
    "where table_schema not in ('pg_catalog', 'information_schema') order by 1, 2"
)

#: Runs a query.
_Runner = Callable[[str], pl.DataFrame]


def kind_of(source: str) -> str | None:
    """Which database this URL or file is, if it is one. A file is known by its first bytes."""
    if scheme := scheme_of(source):
        return {"postgres": "postgresql"}.get(scheme, scheme if scheme in _KINDS else None)
    if not (path := local_path(source)) or not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(16)
    if start == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" and b"\0" in start[12:] else None


def read_database(source: str, kind: str, query: str | None) -> pl.DataFrame:
    """With no query, the database's only table."""
    connect, listing = _KINDS[kind]
    with connect(source) as run:
        return run(query or _whole_table(shown(source), run(listing).rows()))


def _whole_table(name: str, tables: list[tuple[str | None, str]]) -> str:
    if len(tables) != 1:
        names = ", ".join(table for _, table in tables[:20]) or "none"
        raise LongplayError(
            f'{name} is a database. Say which rows to read, as in --query "select * from TABLE". '
            f"Its tables: {names}."
        )
    quoted = ('"' + each.replace('"', '""') + '"' for each in tables[0] if each)
    return f"select * from {'.'.join(quoted)}"


def _file(source: str) -> Path:
    if not (path := local_path(source)) or not path.is_file():
        raise LongplayError(f"There is no file {shown(source)}. Check the path.")
    return path.resolve()


@contextmanager
def _sqlite(source: str) -> Iterator[_Runner]:
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{_file(source).as_uri()}?mode=ro", uri=True)) as connection:
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)  # those would be writable
            yield lambda query: _fetched(source, connection.execute(query))
    except sqlite3.Error as error:
        raise OSError(error) from None


@contextmanager
def _duckdb(source: str) -> Iterator[_Runner]:
    duckdb = need_extra("duckdb", "duckdb")

    def run(query: str) -> pl.DataFrame:
        # Read-only guards the database, and `copy ... to` would still write a file.
        kinds = [statement.type for statement in connection.extract_statements(query)]
        if kinds != [duckdb.StatementType.SELECT]:
            raise OSError("the database is read-only here. Give --query one `select`.")
        rows = connection.sql(query)
        cells = (  # polars takes no intervals from Arrow
            f"epoch(#{number})" if str(kind) == "INTERVAL" else f"#{number}"
            for number, kind in enumerate(rows.types, 1)
        )
        frame = pl.DataFrame(rows.select(", ".join(f"{c} as c{i}" for i, c in enumerate(cells))))
        frame.columns = unique_names(rows.columns)
        return frame

    try:
        with duckdb.connect(_file(source), read_only=True) as connection:
            yield run
    except duckdb.Error as error:
        raise OSError(error) from None


@contextmanager
def _postgresql(source: str) -> Iterator[_Runner]:
    psycopg = need_extra("psycopg", "postgres")
    check_login(source)
    try:
        settings = psycopg.conninfo.conninfo_to_dict(f"postgresql://{source.partition('://')[2]}")
    except psycopg.Error, UnicodeError:  # its message quotes the piece that it cannot read
        raise OSError(
            "it is not a valid URL. In a password, write % as %25 and & as %26."
        ) from None

    def run(query: str) -> pl.DataFrame:
        # A named cursor stays on the server, and takes nothing but one query.
        with connection.cursor("longplay") as cursor:
            return _fetched(source, cursor.execute(query))

    usual = {"connect_timeout": 20, "client_encoding": "utf8", "application_name": "longplay"}
    try:
        with closing(psycopg.connect(**usual | settings)) as connection:
            connection.read_only = True
            # As text, since polars fails on a Decimal that is NaN.
            connection.adapters.register_loader("numeric", psycopg.types.string.TextLoader)
            yield run
    except psycopg.Error as error:
        raise OSError(error) from None


def _fetched(source: str, cursor: Any) -> pl.DataFrame:
    """In batches, so that few rows are Python objects at any time."""
    if not cursor.description:
        raise OSError("the query gives no table. Give --query one `select`.")
    names = unique_names([column[0] for column in cursor.description])
    batches, size = [pl.DataFrame(schema=dict.fromkeys(names, pl.Null))], 0
    while rows := cursor.fetchmany(_ROWS_AT_ONCE):
        columns = map(series_of, zip(*rows, strict=True))
        batches.append(pl.DataFrame(dict(zip(names, columns, strict=True))))
        check_size(shown(source), size := size + int(batches[-1].estimated_size()), MOST_BYTES)
    return pl.concat(batches, how="vertical_relaxed")


_KINDS: dict[str, tuple[Any, str]] = {
    "sqlite": (_sqlite, _SQLITE_TABLES),
    "duckdb": (_duckdb, _STANDARD_TABLES),
    "postgresql": (_postgresql, _STANDARD_TABLES),
}
