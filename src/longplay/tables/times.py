"""Read a column of times as 64-bit nanoseconds since 1970, UTC."""

from datetime import UTC, datetime, timedelta

import polars as pl

from longplay.errors import LongplayError
from longplay.tables.cells import read_numbers
from longplay.tables.table import Table

SECOND = 10**9

_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %B %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y"),
]
_CLOCKS = [
    *(" %H:%M:%S%.f", " %H:%M:%S%.f%#z", "", " %H:%M", " %H:%M%#z", " %H:%M:%S%.f %#z"),
    *(" %I:%M:%S %p", " %I:%M %p"),
]
_NUMBER = r"^[-+]?(\d*[.,]?\d*([eE]\+?\d+)?|\d{1,3}([.,\s]\d{3})+)$"
_UNITS, _EXCEL_DAYS_AT_1970 = ("excel", "seconds"), 25_569
_COMPACT = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_LIMIT_MICROSECONDS = 9 * 10**15  # 64-bit nanoseconds reach from 1678 to 2262
_PROBLEM = "is not a time. Correct it, or give the format with --time-format."


def read_times(table: Table, column: str, time_format: str | None = None) -> pl.Series:
    """Epoch numbers in any usual unit, or dates. Blank cells are null."""
    values = table.frame[column]
    if values.dtype in (pl.Datetime, pl.Date):
        return values.dt.epoch("ns")
    unit, pattern = (time_format, None) if time_format in _UNITS else (None, time_format)
    if values.dtype.is_numeric() and not pattern:
        return _from_numbers(table, column, values, unit)
    text = values.cast(pl.String)
    if not table.bare:
        text = text.str.strip_chars().replace("", None)
    if pattern:
        times = _parse(text, pattern)
    elif text.drop_nulls().head(9).str.contains(_NUMBER).mean() != 0:
        return _from_numbers(table, column, text, unit)
    else:
        times = _from_dates(table, column, text)
    table.refuse(column, times.is_null() & text.is_not_null(), _PROBLEM)
    return times


def counts_seconds(values: pl.Series) -> bool:
    """Whether times start as small numbers, so that later ones are not a spreadsheet's days."""
    first = values.head(50).cast(pl.String).cast(pl.Float64, strict=False)
    return bool((first.abs() < 1e7).any())


def has_time_of_day(times: pl.Series) -> bool:
    return bool((times.head(100_000) % (86_400 * SECOND) > 0).any())


def looks_like_times(values: pl.Series) -> bool:
    """Whether a column without a name holds dates, or epoch times after 1973."""
    text = values.drop_nulls().head(50).cast(pl.String).str.strip_chars()
    pattern = r"^(\d{9,19}(\.\d+)?$|\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4})"
    return len(text) > 0 and bool(text.str.contains(pattern).all())


def iso(nanoseconds: int) -> str:
    """
    >>> iso(86_400 * SECOND)
    '1970-01-02T00:00:00Z'
    """
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=nanoseconds // 1000)
    return moment.isoformat().replace("+00:00", "Z")


def _from_numbers(
    table: Table, column: str, values: pl.Series, stated: str | None = None
) -> pl.Series:
    numbers = values.cast(pl.Int64, strict=False)
    if values.dtype.is_float() or numbers.null_count() > values.null_count():
        numbers = read_numbers(table, column)
    if numbers.null_count() == len(numbers):
        return numbers.cast(pl.Int64)
    if stated == "excel":
        numbers = ((numbers - _EXCEL_DAYS_AT_1970) * 86_400).round(3)
    elif not stated and numbers.is_between(_EXCEL_DAYS_AT_1970, 64_000).all():
        raise LongplayError(
            f"{table.name}: the times in column {column!r} could be a spreadsheet's day numbers, or "
            "seconds. Give --time-format excel or --time-format seconds."
        )
    sample = numbers.drop_nulls().gather_every(1 + len(numbers) // 100_000)
    typical = int(sample.abs().median())  # type: ignore[arg-type]
    if (
        not stated
        and (compact := _COMPACT.get(len(str(typical))))
        and str(typical)[:2] in ("19", "20")
    ):
        dates = _parse(numbers.cast(pl.Int64, strict=False).cast(pl.String), compact)
        if dates.null_count() == numbers.null_count():
            return dates
    unit = next((10**power for power in (9, 6, 3) if typical * 10**power < 9e18), 1)
    table.refuse(
        column,
        ~numbers.is_between(-(limit := 92 * 10**17 // unit), limit),
        "is not in the same unit as the other times. Correct it.",
    )
    whole = numbers.cast(pl.Int64)
    if numbers.dtype.is_integer():
        return whole * unit
    return whole * unit + ((numbers - whole) * unit / 1000).round().cast(pl.Int64) * 1000


def _from_dates(table: Table, column: str, text: pl.Series) -> pl.Series:
    text = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(r" ?(Z|UTC|GMT)$", "")
    text = text.str.replace_all(", ", " ", literal=True)
    first = text.drop_nulls().head(5)
    readings = []
    for day in _DAYS:
        fits = {clock: _parse(first, day + clock).count() for clock in _CLOCKS}
        if not any(fits.values()):
            continue
        times = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
        for clock in sorted(_CLOCKS, key=lambda clock: -fits[clock]):
            times = times.fill_null(_parse(text.set(times.is_not_null(), None), day + clock))
            if times.null_count() == text.null_count():
                break
        readings.append((times, day + max(fits, key=lambda clock: fits[clock])))
    if not readings:
        table.refuse(column, text.is_not_null(), _PROBLEM)
    readings.sort(key=lambda reading: reading[0].null_count())
    (best, best_format), *others = readings
    for times, other_format in others:
        if times.null_count() == text.null_count() and not times.equals(best):
            raise LongplayError(
                f"{table.name}: day and month cannot be told apart in column {column!r} "
                f"({first[0]!r}). Give --time-format '{best_format}' or '{other_format}'."
            )
    return best


def _parse(text: pl.Series, time_format: str) -> pl.Series:
    try:
        parsed = text.str.to_datetime(time_format, time_unit="us", time_zone="UTC", strict=False)
    except pl.exceptions.PolarsError as error:
        raise LongplayError(f"Bad --time-format {time_format!r}: {error}") from None
    microseconds = parsed.dt.epoch("us")
    return microseconds.set(microseconds.abs() > _LIMIT_MICROSECONDS, None) * 1000
