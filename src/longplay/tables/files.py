"""Open a file or frame as a table. What its columns mean is decided elsewhere."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv
import polars as pl

from longplay.errors import LongplayError
from longplay.tables import decisions

#: A path, or a polars or pandas frame.
Source = str | PathLike[str] | pl.DataFrame | Any

ROW = "__row__"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
_SAMPLE_BYTES = 1 << 15
_UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since parsers take a single character


@dataclass(frozen=True)
class Table:
    """Cells as they were written, with each row's place in its source in the column `ROW`."""

    frame: pl.DataFrame
    name: str
    has_header: bool = True
    separator: str | None = None
    #: Whether it is a server's log of decisions.
    served: bool = False

    @property
    def columns(self) -> list[str]:
        return [column for column in self.frame.columns if column != ROW]

    def refuse(self, column: str, bad: pl.Series, problem: str) -> None:
        """Raise for the first row that `bad` marks, if there is one."""
        if not bad.any():
            return
        row = self.frame.filter(bad).row(0, named=True)
        place = "line" if self.separator else "row"
        raise LongplayError(
            f"{self.name}, {place} {row[ROW]}: {str(row[column])[:60]!r} in column {column!r} "
            f"{problem}"
        )


def read_table(
    source: Source,
    is_name: Callable[[str], bool],
    encoding: str | None = None,
    separator: str | None = None,
) -> Table:
    """Read delimited text, Parquet or a frame. `is_name` recognises a header's cells."""
    if not isinstance(source, str | PathLike):
        return Table(_as_polars(source).with_row_index(ROW, 1), "The frame")
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            with path.open("rb") as file:
                return Table(pl.read_parquet(file).with_row_index(ROW, 1), str(path))
        if (data := path.read_bytes()).startswith(decisions.STARTS):
            return Table(
                decisions.join_decisions(data, str(path)).with_row_index(ROW, 1),
                str(path),
                served=True,
            )
        return _read_text(str(path), _as_utf8(data, encoding), is_name, separator)
    except FileNotFoundError:
        raise LongplayError(f"There is no file {path}. Check the path.") from None
    except (OSError, UnicodeError, LookupError, csv.Error, pl.exceptions.PolarsError) as error:
        raise LongplayError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if isinstance(frame, pl.DataFrame):
        return frame
    if not hasattr(frame, "iloc"):
        raise LongplayError(f"Expected a path or a data frame, not a {type(frame).__name__}.")
    # Column by column, because polars' own conversion needs pyarrow.
    return pl.DataFrame([_from_pandas(str(name), column) for name, column in frame.items()])


def _from_pandas(name: str, column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        return pl.Series(name, column.to_numpy(dtype="datetime64[ns]"))
    if column.dtype.kind in "biuf" and not column.hasnans:
        return pl.Series(name, column.to_numpy())
    return pl.Series(name, column.to_numpy(dtype=object, na_value=None).tolist(), strict=False)


def _as_utf8(data: bytes, encoding: str | None) -> bytes:
    candidates = [encoding] if encoding else _ENCODINGS
    match = charset_normalizer.from_bytes(data, cp_isolation=candidates, threshold=1).best()
    if match is None:
        raise UnicodeError("it is not text in the expected encoding. Name its own with --encoding.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n").encode()


def _read_text(
    name: str, data: bytes, is_name: Callable[[str], bool], separator: str | None
) -> Table:
    sample = _first_lines(data)
    if not sample:
        raise LongplayError(f"{name} is empty.")
    if separator == "::" or (not separator and all("::" in line for line in sample[-3:])):
        data, separator = data.replace(b"::", _UNIT_SEPARATOR.encode()), _UNIT_SEPARATOR
        sample = _first_lines(data)
    separator, quote = _dialect(sample, separator)

    def rows(text: str) -> Any:
        quoting: Any = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
        return csv.reader(StringIO(text), delimiter=separator, quoting=quoting, quotechar=quote)

    head = [[cell.strip() for cell in row] for row in rows(_head(data))]
    start, header, width = _find_start(head, is_name)
    skipped = start + (header is not None)
    first = start if len(head[start]) == width else skipped  # polars sizes the table by this row
    names = _unique_names(header or [], width)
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
        reader, line = rows(data.decode()), 1
        for row in reader:
            if line > skipped and (len(row) > width or any("\n" in cell for cell in row)):
                raise LongplayError(
                    f"{name}, line {line}: expected {width} fields. Look for a stray separator "
                    "or quote there, or name the separator with --separator."
                ) from None
            line = reader.line_num + 1
        raise
    filled = pl.any_horizontal(pl.col(names).str.strip_chars() != "")
    frame = frame.with_row_index(ROW, first + 1).slice(skipped - first).filter(filled)
    return Table(frame, name, header is not None, separator)


def _head(data: bytes) -> str:
    end = data.find(b"\n", _SAMPLE_BYTES)
    return data[: end if end > 0 else None].decode()


def _first_lines(data: bytes) -> list[str]:
    return [line for line in _head(data).split("\n")[:100] if line.strip()]


def _dialect(sample: list[str], separator: str | None) -> tuple[str, str | None]:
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
    names = [sum(map(is_name, row)) for row in rows[: start + 5]]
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


def _unique_names(header: list[str], width: int) -> list[str]:
    names: list[str] = []
    for position, cell in enumerate(header or [""] * width, 1):
        name = cell or f"column {position}"
        names.append(f"{name} ({position})" if name in names else name)
    return names
