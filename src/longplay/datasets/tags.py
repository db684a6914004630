"""Read tags: who gave which to what and when, or a tag genome's relevances."""

from pathlib import Path

import polars as pl

from longplay.datasets.catalogue import folded
from longplay.datasets.columns.cells import read_ids, read_numbers
from longplay.datasets.columns.roles import LOG_ROLES, Spellings, find_roles, fold, require
from longplay.datasets.columns.times import read_times
from longplay.datasets.files.options import Reading, open_table
from longplay.datasets.files.sources import Location, Source, located
from longplay.datasets.files.table import Table
from longplay.errors import logger

_SHARED_ROLES = ("user", "item", "time")  # with the log
_ROLES: Spellings = {
    **{role: LOG_ROLES[role] for role in _SHARED_ROLES},
    "tag": ("tag tags tagvalue tagname", "keyword label", "tagid"),
    "weight": ("relevance",),
}
_NAME_ROLES: Spellings = {"id": ("tagid id",), "name": ("tag tagvalue tagname name",)}
_NAME_TABLES = ("tags.dat", "genome-tags.csv")  # where Last.fm and MovieLens keep them
_BY_POSITION = {2: ("item", "tag"), 3: ("user", "item", "tag"), 4: ("user", "item", "tag", "time")}


def read_tags(
    source: Source,
    log_columns: dict[str, str],
    names: Source | None = None,
    time_format: str | None = None,
) -> pl.DataFrame:
    """`user, item, tag, weight, time`, with nulls for a user or time that is not given.

    Tag ids are looked up in `names`, or else in the publisher's table beside the file.
    """
    same = {role: name for role, name in log_columns.items() if role in _SHARED_ROLES}
    table = open_table(source, _ROLES, Reading(), same.values())
    if table.has_header:
        roles = find_roles(table, _ROLES, {}, same)
    else:
        roles = dict(zip(_BY_POSITION.get(len(table.columns), ()), table.columns, strict=False))
    require(table, roles, "item", "tag", remedy="Rename the column in the file.")
    tag = read_ids(table, roles["tag"])
    if fold(roles["tag"]) == "tagid":
        names = _beside(source) if names is None else names
        tag = tag if names is None else _named(tag, open_table(names, _NAME_ROLES, Reading()))
    tags = pl.DataFrame({"item": read_ids(table, roles["item"]), "tag": tag}).with_columns(
        tag=folded(pl.col("tag")),
        user=read_ids(table, roles["user"]) if "user" in roles else pl.lit(None, pl.String),
        weight=read_numbers(table, roles["weight"]) if "weight" in roles else 1.0,
        time=read_times(table, roles["time"], time_format)
        if "time" in roles
        else pl.lit(None, pl.Int64),
    )
    # Where others have one, a tag with no time cannot be placed before any rating.
    kept = tags.drop_nulls(["item", "tag", "weight", *(["time"] * (tags["time"].count() > 0))])
    if skipped := len(tags) - len(kept):
        logger.warning(f"{table.name}: skipped {skipped:,} rows with no item, tag or time.")
    return kept


def _beside(source: Source) -> Source | None:
    if not isinstance(source := located(source), Location):
        return None
    found = (Path(source).expanduser().parent / name for name in _NAME_TABLES)
    path = next((path for path in found if path.is_file() and path.name != Path(source).name), None)
    return located(path, encoding=source.encoding)


def _named(ids: pl.Series, table: Table) -> pl.Series:
    roles = find_roles(table, _NAME_ROLES, {})
    require(table, roles, "id", "name", remedy="Name its columns tag_id and tag.")
    known, names = (read_ids(table, roles[role]) for role in ("id", "name"))
    first = known.is_first_distinct()
    return ids.replace(known.filter(first), names.filter(first))
