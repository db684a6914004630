"""Read a log with its item table and tags, as a user asks for it."""

from dataclasses import replace

import polars as pl

from longplay.errors import LongplayError
from longplay.tables.catalogue import read_catalogue
from longplay.tables.files import Source
from longplay.tables.log import Log, complete, k_core, read_events
from longplay.tables.reading import Reading
from longplay.tables.roles import Columns, parse_columns
from longplay.tables.tags import read_tags


def read_log(
    source: Source | Log,
    *,
    items: Source | None = None,
    tags: Source | None = None,
    tag_names: Source | None = None,
    columns: str | Columns | None = None,
    min_events: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
) -> Log:
    """Read a path, or a polars or pandas frame. Every function that takes a log takes these too."""
    log = source
    if not isinstance(log, Log):
        log = complete(read_events(source, reading_of(columns, encoding, separator, time_format)))
    if items is not None:
        log = replace(log, catalogue=read_catalogue(items, log.columns["item"]))
        _need_overlap(log, log.catalogue.titles, "--items")  # type: ignore[union-attr]
    if tags is not None:
        log = replace(log, tags=read_tags(tags, log.columns, tag_names, time_format))
        _need_overlap(log, log.tags, "--tags")  # type: ignore[arg-type]
    return k_core(log, min_events) if min_events else log


def reading_of(
    columns: str | Columns | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
) -> Reading:
    return Reading(
        columns=parse_columns(columns),
        encoding=encoding,
        separator=separator,
        time_format=time_format,
    )


def _need_overlap(log: Log, table: pl.DataFrame, flag: str) -> None:
    if len(table) and not log.events["item"].is_in(table["item"].unique().implode()).any():
        raise LongplayError(
            f"No item of {flag} is in the log: it has {table['item'][0]!r}, and the log has "
            f"{log.events['item'][0]!r}. Ids are text, so they must be written alike."
        )
