"""JSON: an object on each line, a list of objects, or a document that wraps its table."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from longplay.errors import LongplayError
from longplay.tables.frames import series_of

START = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"')
SUFFIXES = (".json", ".jsonl", ".ndjson")
_LINES = re.compile(rb"\s*\{[^\n]*\}[ \t]*\n\s*\S")


def read_json(name: str, data: bytes, is_name: Callable[[str], bool]) -> pl.DataFrame:
    in_lines = bool(_LINES.match(data))
    try:
        if in_lines:
            return pl.read_ndjson(data, infer_schema_length=None)
        if not re.match(rb"\s*\[", data):
            return _unwrapped(_parsed(name, data), is_name)
        return pl.read_json(data, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        # polars does not say where the fault is.
        for line, text in enumerate(data.split(b"\n") if in_lines else [data], 1):
            if text.strip():
                _parsed(name, text, line)
        raise


def _parsed(name: str, text: bytes, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise LongplayError(
            f"Cannot read {name}, line {first_line + error.lineno - 1}: it is not valid JSON "
            f"({error.msg}). Correct or remove it; JSON Lines has one whole object on each line."
        ) from None


def _unwrapped(document: Any, is_name: Callable[[str], bool]) -> pl.DataFrame:
    """The table in a lone object: its columns, the list that it wraps, or itself as one row."""
    if not isinstance(document, dict):
        raise OSError("it holds no objects. Save it with one object for each row.")
    if (columns := _as_columns(document)) is not None:
        return pl.DataFrame({name: series_of(cells) for name, cells in columns.items()})

    def known(row: dict[str, Any]) -> int:
        return sum(is_name(key) for key, value in row.items() if not isinstance(value, list))

    # An event may hold a list too, but then it has as many known fields as the list's objects.
    inner = max(_lists(document), key=lambda rows: (known(rows[0]), len(rows)), default=None)
    wraps = inner is not None and (known(inner[0]) > known(document) or not known(document))
    if not wraps and [] in document.values() and known(document) < 2:
        return pl.DataFrame()  # an export's last, empty page
    rows = json.dumps(inner if wraps else [document]).encode()
    return pl.read_json(rows, infer_schema_length=None)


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
