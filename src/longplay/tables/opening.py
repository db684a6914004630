"""Read a log with its item table and tags, as a user asks for it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from longplay.errors import LongplayError
from longplay.tables.catalogue import read_catalogue
from longplay.tables.files import Source
from longplay.tables.log import Log, complete, k_core, read_events
from longplay.tables.public import PUBLIC_SETS, fetch
from longplay.tables.reading import Reading
from longplay.tables.roles import Columns, parse_pairs
from longplay.tables.tags import read_tags


def read_log(
    source: Source | Log,
    *,
    items: Source | None = None,
    tags: Source | None = None,
    tag_names: Source | None = None,
    columns: str | Columns | None = None,
    weights: str | Mapping[str, float] | None = None,
    min_events: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
) -> Log:
    """Read a path, a public set's name, or a frame. Functions that take a log take these too."""
    log = source
    if isinstance(source, str) and source in PUBLIC_SETS and not Path(source).exists():
        files, known = fetch(source), PUBLIC_SETS[source]
        log, columns = files["log"], columns or known.columns
        items = files.get("items") if items is None else items
        tags = files.get("tags") if tags is None else tags
    if not isinstance(log, Log):
        reading = reading_of(
            columns, weights, encoding=encoding, separator=separator, time_format=time_format
        )
        log = complete(read_events(log, reading))
    if items is not None:
        log = replace(log, catalogue=read_catalogue(items, log.columns["item"]))
        _need_overlap(log, log.catalogue.titles, "--items")  # type: ignore[union-attr]
    if tags is not None:
        log = replace(log, tags=read_tags(tags, log.columns, tag_names, time_format))
        _need_overlap(log, log.tags, "--tags")  # type: ignore[arg-type]
    return k_core(log, min_events) if min_events else log


def reading_of(
    columns: str | Columns | None = None,
    weights: str | Mapping[str, float] | None = None,
    **rest: Any,
) -> Reading:
    pairs = {
        "columns": parse_pairs(columns, "--columns"),
        "weights": parse_pairs(weights, "--weights"),
    }
    return Reading.parse(pairs | rest)


def _need_overlap(log: Log, table: pl.DataFrame, flag: str) -> None:
    if len(table) and not log.events["item"].is_in(table["item"].unique().implode()).any():
        raise LongplayError(
            f"No item of {flag} is in the log: it has {table['item'][0]!r}, and the log has "
            f"{log.events['item'][0]!r}. Ids are text, so they must be written alike."
        )
