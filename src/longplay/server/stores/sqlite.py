"""The embedded store."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Lock

from longplay.datasets.files.output import PathLike
from longplay.errors import LongplayError
from longplay.server.stores.protocol import (
    LIFETIMES,
    MOST_PER_OWNER,
    UNLIMITED,
    Entry,
    StoreError,
    Table,
)

_MOST_ENTRIES = 5_000_000  # in a table
_APPLICATION = int.from_bytes(b"lply")
_SCHEMA = """
CREATE TABLE IF NOT EXISTS {table} (
    number INTEGER PRIMARY KEY, owner TEXT, id TEXT, value BLOB, expires REAL, UNIQUE (owner, id)
)"""
_TRIM_OWNER = """
DELETE FROM {table} WHERE number IN (
    SELECT number FROM {table} WHERE owner = ? ORDER BY number DESC LIMIT -1 OFFSET ?
)"""
# Each write looks at more of the oldest entries than it adds, so no backlog lasts.
_TRIM_TABLE = """
DELETE FROM {table} WHERE number < (SELECT min(number) FROM {table}) + ?
AND (expires < ? OR number <= (SELECT max(number) FROM {table}) - ?)"""


class SQLiteStore:
    """Copies on one machine may share its file. With no path, it lasts as long as the process.

    A write survives a crash of the process. It is the log that is forced to the disk.
    """

    remote = False

    def __init__(self, path: PathLike = "") -> None:
        self.lock = Lock()
        try:
            self.database = sqlite3.connect(
                path, timeout=1, isolation_level=None, check_same_thread=False
            )
            has_tables = self.database.execute("SELECT 1 FROM sqlite_schema").fetchall()
            (mark,) = self.database.execute("PRAGMA application_id").fetchone()
            if has_tables and mark != _APPLICATION:
                raise sqlite3.DatabaseError("it holds other tables")
            pragmas = "journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON"
            for pragma in (f"application_id={_APPLICATION}", *pragmas):
                self.database.execute(f"PRAGMA {pragma}")
            for table in LIFETIMES:
                self.database.execute(_SCHEMA.format(table=table))
        except sqlite3.Error as error:
            raise LongplayError(
                f"Cannot keep the store in {path}: {error}. Give --store a new file's name."
            ) from None

    def put(self, table: Table, entries: Sequence[Entry], replace: bool) -> list[bytes | None]:
        now, earlier = time.time(), []
        with self._locked() as database, database:
            database.execute("BEGIN IMMEDIATE")
            for entry in entries:
                earlier.append(held := self._get(table, entry.owner, entry.id))
                if held is None or replace:
                    insert = f"INSERT OR REPLACE INTO {table} VALUES (NULL, ?, ?, ?, ?)"
                    database.execute(insert, (*entry, now + LIFETIMES[table]))
            owners = {(entry.owner, MOST_PER_OWNER) for entry in entries if table not in UNLIMITED}
            database.executemany(_TRIM_OWNER.format(table=table), owners)
            database.execute(
                _TRIM_TABLE.format(table=table), (2 * len(entries), now, _MOST_ENTRIES)
            )
        return earlier

    def get(self, table: Table, owner: str, id: str) -> bytes | None:
        with self._locked():
            return self._get(table, owner, id)

    def values(self, table: Table, owner: str) -> list[bytes]:
        with self._locked() as database:
            query = f"SELECT value FROM {table} WHERE owner = ? AND expires > ?"
            return [value for (value,) in database.execute(query, (owner, time.time()))]

    def delete(self, owner: str) -> None:
        with self._locked() as database:
            for table in LIFETIMES:
                database.execute(f"DELETE FROM {table} WHERE owner = ?", (owner,))
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # which holds earlier pages

    def close(self) -> None:
        with self._locked() as database:
            database.close()

    def _get(self, table: Table, owner: str, id: str) -> bytes | None:
        query = f"SELECT value FROM {table} WHERE owner = ? AND id = ? AND expires > ?"
        found = self.database.execute(query, (owner, id, time.time())).fetchone()
        return found and found[0]

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            try:
                yield self.database
            except sqlite3.Error as error:
                raise StoreError(str(error)) from None
