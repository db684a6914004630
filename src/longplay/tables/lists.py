"""Read a list of items."""

import polars as pl

from longplay.tables.cells import read_ids
from longplay.tables.files import Source
from longplay.tables.log import Reading, open_table
from longplay.tables.roles import LOG_ROLES, Spellings, find_roles

_ROLES: Spellings = {"item": (*LOG_ROLES["item"], "id")}


def read_item_list(source: Source) -> pl.Series:
    """A table's item column, or else its first."""
    table = open_table(source, _ROLES, Reading())
    return read_ids(table, find_roles(table, _ROLES, {}).get("item", table.columns[0])).drop_nulls()
