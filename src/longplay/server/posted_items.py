"""Rows of the item table that were sent to a server, on top of those in its model's file."""

import hashlib
import secrets
from contextlib import suppress
from threading import Lock

import polars as pl
from pydantic_core import from_json, to_json

from longplay.datasets.columns.cells import text_of
from longplay.datasets.item_columns import SEPARATOR, Cell, typed, with_cells
from longplay.errors import LongplayError
from longplay.selection.rules.item_table import ItemTable
from longplay.server.messages import ItemRow
from longplay.server.stores.protocol import Entry, Store, StoreError
from longplay.tasks import Model

_MOST_COLUMNS = 500
_ANY_TEXT = pl.String, pl.Null  # the types of the columns that may take any text
_STAMP = "stamp"  # the owner of the entries that change whenever a table's cells do


class PostedItems:
    """They are stored under a digest of the file's table, so they last until a file has another."""

    def __init__(self, model: Model) -> None:
        self.model, self.in_file = model, model.item_table.cells
        self.owner = hashlib.sha256(self.in_file.write_csv().encode()).hexdigest()[:24]
        self.lock, self.stamp = Lock(), b""

    def go_on_from(self, earlier: PostedItems) -> None:
        """For a model that has taken in some of `earlier`'s rows. Its file is still the same."""
        self.in_file, self.owner = earlier.in_file, earlier.owner
        with earlier.lock:
            self._use(earlier.model.item_table.cells, earlier.stamp)

    def refresh(self, store: Store) -> None:
        """Take in what any copy of the server has stored. While the store is down, nothing changes."""
        with suppress(StoreError):
            if (store.get("items", _STAMP, self.owner) or b"") == self.stamp:
                return
            with self.lock:
                if (stamp := store.get("items", _STAMP, self.owner) or b"") != self.stamp:
                    cells = from_json(b"[%b]" % b",".join(store.values("items", self.owner)))
                    self._use(with_cells(self.in_file, cells), stamp)

    def cells_of(self, rows: list[ItemRow]) -> list[Cell]:
        """A row's id is its `item`, or is under the name that the log or the table has for it."""
        table, cells = self.in_file, list[Cell]()
        own = [column.name for column in table if len(table) and column.equals(table["item"])]
        keys = ["item", self.model.card.origin.columns["item"], *own]
        spelled = {name.lower(): name for name in table.columns}
        for row in rows:
            if not (item := next((_text(row[key]) for key in keys if key in row), None)):
                raise LongplayError("Every row needs an `item`.")
            cells.append((item, "item", item))
            others = (name for name in row if name.lower() != "item")
            cells += [(item, spelled.get(n.lower(), n), _text(row[n])) for n in others]
        return cells

    def checked(self, store: Store, cells: list[Cell]) -> tuple[int, int]:
        """How many items these cells would add, and how many they would change."""
        self.refresh(store)
        before = self.model.item_table.cells
        after = with_cells(before, cells)
        if after.width > max(_MOST_COLUMNS, before.width):
            raise LongplayError(f"The item table would have over {_MOST_COLUMNS} columns.")
        names = {name for _, name, _ in cells}
        for name in names.intersection(before.columns) - {"item"}:
            if typed(after[name]).dtype == pl.String and typed(before[name]).dtype not in _ANY_TEXT:
                raise LongplayError(
                    f"{name} holds only numbers or only flags, and conditions rely on that. "
                    "Send one of those, or null."
                )
        differs = pl.repeat(False, len(before), eager=True)
        for name in names:
            differs = differs | _differs(before, after.head(len(before))[name])
        return len(after) - len(before), int(differs.sum())

    def add(self, store: Store, cells: list[Cell]) -> None:
        stamp = secrets.token_hex(8).encode()
        entries = [Entry(self.owner, to_json(cell[:2]).decode(), to_json(cell)) for cell in cells]
        with self.lock:
            *_, earlier = store.put("items", [*entries, Entry(_STAMP, self.owner, stamp)], True)
            if (earlier or b"") == self.stamp:  # no other copy has written in between
                self._use(with_cells(self.model.item_table.cells, cells), stamp)
        self.refresh(store)

    def _use(self, cells: pl.DataFrame, stamp: bytes) -> None:
        table = self.model.item_table
        self.model.item_table, self.stamp = ItemTable(table.ids, table.size, cells), stamp


def _text(value: object) -> str | None:
    if isinstance(value, list):
        return SEPARATOR.join(filter(None, map(_text, value)))
    return value.strip() if isinstance(value, str) else text_of(value)


def _differs(before: pl.DataFrame, after: pl.Series) -> pl.Series:
    """As values, so that `yes` is `true`."""
    if after.name not in before:
        return after.is_not_null()
    if before[after.name].equals(after):
        return pl.repeat(False, len(after), eager=True)
    both = typed(pl.concat([before[after.name], after]))
    return both.head(len(after)).ne_missing(both.tail(len(after)))
