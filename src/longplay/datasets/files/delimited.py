"""Delimited text: its encoding, its dialect, and where its table starts."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import StringIO
from itertools import islice
from typing import Any

import polars as pl

from longplay.datasets.files.table import ROW, Table, unique_names
from longplay.errors import LongplayError

LONGEST_LINE = 1 << 20  # bytes
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_SAMPLE_BYTES = 1 << 15
_UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since parsers take a single character


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    """Valid UTF-8 is UTF-8, so `encoding` can be given for just those tables that need it."""
    # UTF-16 and ISO 2022 can pass for UTF-8, but for their NULs and escapes.
    if not _is_utf8(data) or b"\0" in data or (encoding and b"\x1b" in data):
        data = _decoded(data, encoding).encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


def _decoded(data: bytes, encoding: str | None) -> str:
    import charset_normalizer

    if encoding and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise UnicodeError(f"line {line} is not {encoding}. Check --encoding.") from None
    # Western Windows takes nearly any bytes, so one broken character would garble all the others.
    text = data.decode(errors="replace")
    others = len(text) - len(text.encode("ascii", "ignore"))
    if 0 < 2 * text.count("\ufffd") < others and b"\0" not in data:
        line = text.count("\n", 0, text.index("\ufffd")) + 1
        raise UnicodeError(
            f"line {line} is not UTF-8, unlike the rest. Correct it, or name the --encoding."
        )
    match = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None:
        raise UnicodeError("it is not text in the expected encoding. Name it with --encoding.")
    return str(match)


def read_delimited(
    name: str, data: bytes, is_name: Callable[[str], bool], separator: str | None
) -> Table:
    for begin in range(0, len(data) - LONGEST_LINE, LONGEST_LINE // 2):
        if data.find(b"\n", begin, begin + LONGEST_LINE) < 0:
            raise LongplayError(f"{name} has a line of over {LONGEST_LINE:,} bytes. Is it a table?")
    sample = _first_lines(data)
    if not sample:
        raise LongplayError(f"{name} is empty.")
    if (place := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, place) + 1
        raise LongplayError(f"{name}, line {line}: a NUL byte. Remove it, or name the --encoding.")
    if separator == "::" or (not separator and _splits_at_colons(sample)):
        data, separator = data.replace(b"::", _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
        sample = _first_lines(data)
    separator, quote = _dialect(sample, separator)

    def rows(text: str, strict: bool = False) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        return csv.reader(
            StringIO(text), delimiter=separator, quoting=quoting, quotechar=quote, strict=strict
        )

    head = [[cell.strip() for cell in row] for row in rows(_head(data))]
    start, header, width = _find_start(head, is_name)
    skipped = start + (header is not None)
    first = start if len(head[start]) == width else skipped  # polars sizes the table by this row
    names = unique_names(header or [""] * width)
    try:
        frame = pl.read_csv(
            data,
            has_header=False,
            schema=dict.fromkeys(names, pl.String),
            separator=separator,
            quote_char=quote,
            skip_rows=first,
            raise_if_empty=False,
        )
    except pl.exceptions.PolarsError:
        # polars gives no line, and takes no quote inside a field, such as the inch mark in `12" pan`.
        frame = _read_slowly(name, rows(data.decode(), strict=True), first, names)
    frame = frame.with_row_index(ROW, first + 1).slice(skipped - first)
    marks = (mark.encode() for mark in " \t\"'" if mark != separator)
    bare = data.isascii() and not any(mark in data for mark in marks)
    leading = frame[names[0]]
    if leading.has_nulls() or (not bare and (leading.str.strip_chars() == "").any()):  # empty rows?
        frame = frame.filter(pl.any_horizontal(pl.col(names).str.strip_chars() != ""))
    return Table(frame, name, header is not None, separator, bare=bare)


def _read_slowly(name: str, reader: Any, first: int, names: list[str]) -> pl.DataFrame:
    """The rows from the `first` on, by way of a clean copy that Python's own parser makes."""
    writer, line = csv.writer(clean := StringIO(), lineterminator="\n"), 1
    with suppress(csv.Error):  # a quote that never closes, or text after one that does
        for row in islice(reader, first, None):
            # In a file that quotes badly, a field of several lines has likely swallowed rows.
            if len(row) > len(names) or any("\n" in cell for cell in row):
                line = reader.line_num - sum(cell.count("\n") for cell in row)
                break
            writer.writerow(row + [""] * (len(names) - len(row)))
            line = reader.line_num + 1
        else:
            text, schema = clean.getvalue().encode(), dict.fromkeys(names, pl.String)
            return pl.read_csv(text, has_header=False, schema=schema, raise_if_empty=False)
    raise LongplayError(
        f"{name}, line {line}: expected {len(names)} fields. Look for a stray separator "
        "or quote there, or name the separator with --separator."
    )


def _splits_at_colons(sample: list[str]) -> bool:
    """Whether `::` makes a better table than any usual separator, since ids may hold it too."""

    def fit(rows: Iterable[list[str]]) -> tuple[int, int]:
        widths = Counter(len(row) for row in rows if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    if not all("::" in line for line in sample[-3:]):
        return False
    usual = (fit(csv.reader(sample, delimiter=mark)) for mark in ",;\t|")
    return fit(line.split("::") for line in sample) > max(usual)


def _head(data: bytes) -> str:
    end = data.find(b"\n", _SAMPLE_BYTES)
    return data[: end if end > 0 else None].decode()


def _first_lines(data: bytes) -> list[str]:
    return [line for line in _head(data).split("\n")[:100] if line.strip()]


def _dialect(sample: list[str], separator: str | None) -> tuple[str, str | None]:
    import clevercsv

    separator = "\t" if separator in ("\\t", "tab") else separator
    if separator and len(separator.encode()) != 1:
        raise LongplayError(f"The separator must be one character, 'tab' or '::': {separator!r}.")
    delimiters = [separator] if separator else list(",;\t| ")
    dialect = clevercsv.Sniffer().sniff("\n".join(sample), delimiters=delimiters)
    separator = separator or (dialect and dialect.delimiter) or ","
    # Tab and `::` files hold bare quotes as text, unless the sample shows that they quote.
    quoted = separator not in ("\t", _UNIT_SEPARATOR) or (dialect and dialect.quotechar == '"')
    return separator, '"' if quoted else None


def _find_start(
    rows: list[list[str]], is_name: Callable[[str], bool]
) -> tuple[int, list[str] | None, int]:
    """The table's first row (below any title), its header if it has one, and its width."""
    widths = Counter(len(row) for row in rows if any(row)) or Counter([1])
    width = max(widths, key=lambda size: (widths[size], size))
    full = (i for i, row in enumerate(rows) if sum(map(bool, row)) >= min(width, 2))
    start = next((i for i in full if len(rows[i]) >= width), 0)
    names = [_count_names(row, is_name) for row in rows[: start + 5]] or [0]
    if max(names) >= 2 or names[start]:
        start = names.index(max(names))
        header = rows[start]
        # R writes no name over its row numbers.
        unnamed = [""] * (len(header) == width - 1 and len(rows) > start + 2)
        return start, unnamed + header, len(unnamed + header)
    for index, cell in enumerate(rows[start]):
        below = [row[index] for row in rows[start + 1 : start + 30] if len(row) > index]
        numbers = below and all(re.match(r"[-+]?\d", value) for value in below)
        if numbers and re.match(r"[^\W\d]", cell):
            return start, rows[start], len(rows[start])
    return start, None, width


def _count_names(row: list[str], is_name: Callable[[str], bool]) -> int:
    """A title such as "Time" is no column's name: beside a time, or alone among numbers."""
    names = sum(map(is_name, row))
    numbers = [cell for cell in row if cell[:1].isdigit()]
    dated = any(re.match(r"\d{9}|\d+[-/.]\d+[-/.]\d", cell) for cell in numbers)
    return 0 if dated or (numbers and names == 1) else names
