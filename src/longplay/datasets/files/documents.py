"""JSON: an object on each line, a list of objects, or a document that wraps its table."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from longplay.datasets.files.frames import series_of
from longplay.errors import LongplayError

START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
SUFFIXES = (".json", ".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"\S")
_LINES = re.compile(rb"\s*\{[^\n]*\}[ \t]*\n\s*\S")


def read_json(name: str, data: bytes, is_name: Callable[[str], bool]) -> pl.DataFrame:
    # polars is fast, but does not say where a fault is, and takes neither the `NaN` that Python
    # writes nor objects that are not one to a line.
    with suppress(pl.exceptions.PolarsError):
        if _LINES.match(data):
            return pl.read_ndjson(data, infer_schema_length=None)
        if re.match(rb"\s*\[", data):
            return pl.read_json(data, infer_schema_length=None)
    values = _values(name, data.decode())
    rows = [row for value in values for row in (value if isinstance(value, list) else [value])]
    if not all(isinstance(row, dict) for row in rows):
        raise OSError("it holds something other than objects. Save one object for each row.")
    if len(rows) == 1:
        if (columns := _as_columns(rows[0])) is not None:
            return pl.DataFrame({name: series_of(cells) for name, cells in columns.items()})
        rows = _unwrapped(rows[0], is_name)
    try:
        return pl.read_json(json.dumps(rows).encode(), infer_schema_length=None)
    except pl.exceptions.PolarsError:
        raise OSError(
            "a field holds a list in some rows and an object in others. Leave that field out."
        ) from None


def _values(name: str, text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(parse_constant=lambda _: None), 0
    while start := _NOT_SPACE.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            # A cut-off line shows only at the next one's start.
            line = text.count("\n", 0, len(text[: error.pos].rstrip())) + 1
            line = line if error.pos > start.start() else error.lineno
            raise LongplayError(
                f"Cannot read {name}, line {line}: it is not valid JSON ({error.msg}). "
                "Correct or remove it."
            ) from None
        yield value


def _unwrapped(document: dict[str, Any], is_name: Callable[[str], bool]) -> list[dict[str, Any]]:
    """The rows of a lone object: the list that it wraps, or itself."""

    def known(row: dict[str, Any]) -> int:
        return sum(is_name(key) for key, value in row.items() if not isinstance(value, list))

    # An event may hold a list too, but then it has as many known fields as the list's objects.
    inner = max(_lists(document), key=lambda rows: (known(rows[0]), len(rows)), default=None)
    if inner and (known(inner[0]) > known(document) or not known(document)):
        return inner
    is_empty_page = [] in document.values() and known(document) < 2
    return [] if is_empty_page else [document]


def _as_columns(document: dict[str, Any]) -> dict[str, Any] | None:
    """The layouts by column that pandas and R write."""
    values = list(document.values())
    if document.keys() - {"index"} == {"columns", "data"}:
        if all(isinstance(row, list) for row in document["data"]):
            columns = zip(*document["data"], strict=False)
            return dict(zip(map(str, document["columns"]), columns, strict=False))
    elif len(values) > 1 and all(isinstance(each, dict | list) for each in values):
        shapes = {tuple(each) if isinstance(each, dict) else len(each) for each in values}
        found = {k: list(v.values()) if isinstance(v, dict) else v for k, v in document.items()}
        if len(shapes) == 1 and not any(_lists(found)):
            return found
    return None


def _lists(document: dict[str, Any]) -> Iterator[list[dict[str, Any]]]:
    """Every list of objects, at any depth."""
    for value in document.values():
        if isinstance(value, dict):
            yield from _lists(value)
        elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
            yield value
