"""Read a table of users' attributes."""

import polars as pl

from longplay.datasets.columns.cells import as_attribute, read_ids
from longplay.datasets.columns.roles import LOG_ROLES, Spellings, find_roles, is_index
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.sources import Source
from longplay.errors import LongplayError

_ROLES: Spellings = {"user": (*LOG_ROLES["user"], "id", *LOG_ROLES["episode"])}


def read_attributes(source: Source, user_column: str | None = None) -> pl.DataFrame:
    """`user`, and each attribute as the text column `user:NAME`. A user's last row counts.

    The id is the column named like the log's, or like a user's, or else the first.
    """
    table = open_table(source, _ROLES, Reading(), [user_column or "user"])
    remembered = {"user": user_column} if table.has_header and user_column else None
    columns = [column for column in table.columns if not is_index(table, column)]
    key = find_roles(table, _ROLES, {}, remembered).get("user", columns[0])
    plain = [c for c in columns if c != key and not table.frame[c].dtype.is_nested()]
    found = {f"user:{column}": as_attribute(read_ids(table, column)) for column in plain}
    if not found:
        raise LongplayError(f"{table.name} has no attribute column beside the user's id, {key!r}.")
    frame = pl.DataFrame({"user": read_ids(table, key), **found}).drop_nulls("user")
    return frame.unique("user", keep="last", maintain_order=True)


def updated(older: pl.DataFrame | None, newer: pl.DataFrame | None) -> pl.DataFrame | None:
    """Both tables' users. A value in the newer replaces the older's."""
    if older is None or newer is None:
        return newer if older is None else older
    added = (pl.lit(None, pl.String).alias(name) for name in newer.columns if name not in older)
    return older.with_columns(added).update(newer, on="user", how="full")
