"""Read a policy that is only a table: how often it shows each item in each position."""

import polars as pl

from longplay.datasets.columns.cells import read_ids, read_numbers
from longplay.datasets.columns.roles import LOG_ROLES, Spellings, find_roles, require
from longplay.datasets.columns.slates import read_positions
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.sources import Source

_ROLES: Spellings = {
    "item": LOG_ROLES["item"],
    "position": LOG_ROLES["position"],
    "weight": ("probability chance share",),
}


def read_policy(source: Source, columns: dict[str, str]) -> pl.DataFrame:
    """`item`, `weight` and any `position`. With no probabilities, as in a log, each row weighs 1."""
    table = open_table(source, _ROLES, Reading(), columns.values())
    roles = find_roles(table, _ROLES, {}, {r: c for r, c in columns.items() if r in _ROLES})
    require(table, roles, "item", remedy="Rename it to that.")
    found = pl.DataFrame({"item": read_ids(table, roles["item"])}).with_columns(weight=1.0)
    if "weight" in roles:
        found = found.with_columns(weight=read_numbers(table, roles["weight"]))
        table.refuse(roles["weight"], found["weight"] < 0, "is not a probability.")
    if "position" in roles:
        found = found.with_columns(position=read_positions(table, roles["position"]))
    return found.drop_nulls()
