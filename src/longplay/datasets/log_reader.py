"""Read a log with its item table and tags, as a user asks for it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from longplay.datasets.attributes import read_attributes
from longplay.datasets.catalogue import Catalogue, read_catalogue
from longplay.datasets.columns.completion import complete
from longplay.datasets.columns.events import read_events
from longplay.datasets.columns.roles import Columns, parse_pairs
from longplay.datasets.files.options import Reading
from longplay.datasets.files.sources import Source, located
from longplay.datasets.log import Log, k_core
from longplay.datasets.public import PUBLIC_SETS, fetch
from longplay.datasets.tags import read_tags
from longplay.errors import LongplayError

#: What a function takes as its log: anything that `read_log` reads, or what it gave.
LogLike = Source | Log


class Layout(Protocol):
    """How an earlier file was read."""

    columns: dict[str, str]
    reading: Reading


def read_log(
    source: LogLike,
    *,
    items: Source | None = None,
    tags: Source | None = None,
    tag_names: Source | None = None,
    text_model: str | PathLike[str] | None = None,
    users: Source | None = None,
    columns: str | Columns | None = None,
    weights: str | Mapping[str, float] | None = None,
    goal: str | Mapping[str, float] | None = None,
    context: str | Iterable[str] | None = None,
    min_events: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    time_format: str | None = None,
    sheet: str | None = None,
    query: str | None = None,
    items_query: str | None = None,
    users_query: str | None = None,
    like: Log | Layout | None = None,
) -> Log:
    """Read a path, URL, public set's name or frame. Functions that take a log take these too.

    What is not stated is read as it was for the log `like`.
    """
    log = source
    if isinstance(source, str) and source in PUBLIC_SETS and not Path(source).exists():
        files, known = fetch(source), PUBLIC_SETS[source]
        log, columns = files["log"], columns or known.columns
        items = files.get("items") if items is None else items
        tags = files.get("tags") if tags is None else tags
    if (query or sheet) and not isinstance(log, str | PathLike):
        raise LongplayError("A query or a sheet needs a path or a URL, not a frame or a log.")
    if not isinstance(log, Log):
        dialect = {"encoding": encoding, "separator": separator, "time_format": time_format}
        meaning = {"columns": columns, "weights": weights, "goal": goal}
        reading = reading_of(context, sheet=sheet, query=query, **meaning, **dialect)
        earlier = (None, None) if like is None else (like.columns, like.reading)
        log = complete(read_events(log, reading, *earlier))
    elif goal or context:
        raise LongplayError("This log is already read. Give its goal and context to read_log.")
    users = located(users, encoding=encoding, query=users_query)
    items = located(items, encoding=encoding, query=items_query)
    tags, tag_names = (located(each, encoding=encoding) for each in (tags, tag_names))
    if users is not None:
        attributes = read_attributes(users, log.columns.get("user", log.columns.get("episode")))
        _need_overlap(log, attributes, "--users", "user")
        log = replace(log, attributes=attributes)
    if items is not None:
        log = replace(log, catalogue=read_catalogue(items, log.columns["item"]))
        _need_overlap(log, log.catalogue.titles, "--items")  # type: ignore[union-attr]
    if tags is not None:
        log = replace(log, tags=read_tags(tags, log.columns, tag_names, time_format))
        _need_overlap(log, log.tags, "--tags")  # type: ignore[arg-type]
    if text_model:
        log = replace(log, catalogue=(log.catalogue or Catalogue.blank()).read_by(text_model))
    return k_core(log, min_events) if min_events else log


def reading_of(context: str | Iterable[str] | None = None, **options: Any) -> Reading:
    """From the keywords of `read_log`, which may be text from a command line."""
    for name in ("columns", "weights", "goal"):
        options[name] = parse_pairs(options.get(name), f"--{name}")
    names = context.split(",") if isinstance(context, str) else context or []
    options["context"] = list(dict.fromkeys(name.strip() for name in names if name.strip()))
    return Reading.parse(options)


def _need_overlap(log: Log, table: pl.DataFrame, flag: str, key: str = "item") -> None:
    if len(table) and not log.events[key].is_in(table[key].unique().implode()).any():
        raise LongplayError(
            f"No {key} of {flag} is in the log: it has {table[key][0]!r}, and the log has "
            f"{log.events[key][0]!r}. Ids are text, so they must be written alike."
        )
