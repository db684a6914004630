"""Read a column of times as 64-bit nanoseconds since 1970, UTC."""

import re
from datetime import UTC, datetime, timedelta

import polars as pl

from longplay.datasets.columns.cells import read_numbers
from longplay.datasets.columns.missing import MISSING, blanked
from longplay.datasets.columns.zones import stated_zones, with_offsets
from longplay.datasets.durations import SECOND
from longplay.datasets.files.table import Table
from longplay.errors import LongplayError

_DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d/%m/%y", "%m/%d/%y"),
    *("%d %B %Y", "%B %d %Y", "%d-%b-%Y", "%d-%b-%y", "%a %d %b %Y", "%a %b %d %Y"),
]
_CLOCKS = [
    *(" %H:%M:%S%.f", " %H:%M:%S%.f%#z", "", " %H:%M", " %H:%M%#z", " %H:%M:%S%.f %#z"),
    *(" %H:%M %#z", " %I:%M:%S %p", " %I:%M %p", " %I:%M:%S %p %#z", " %I:%M %p %#z"),
]
_NUMBER = r"^[-+]?(\d*[.,]?\d*([eE]\+?\d+)?|\d{1,3}([.,\s]\d{3})+)$"
_UNITS, _EXCEL_DAYS_AT_1970 = ("excel", "seconds"), 25_569
_COMPACT = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}
_LIMIT_MICROSECONDS = 9 * 10**15  # 64-bit nanoseconds reach from 1678 to 2262
#: Epoch seconds from 1990 to 2100. In this range the size of a number tells its unit.
_RECENT = 631_152_000, 4_102_444_800
#: What MySQL, Go and .NET write for a time that was never set.
_NEVER = r"^(0000-00-00|0001-01-01)"
#: As `date` and Java print a time: `Sun Mar 10 10:00:00 EST 2024`.
_YEAR_LAST = r"^[A-Z]\w\w ([A-Z]\w\w) +(\d+) (\d+:.*) (\d{4})$"
#: As JavaScript prints an offset: `GMT-0500 (Eastern Standard Time)`.
_FROM_GMT = r" ?(?:GMT|UTC)([-+]\d\d(?::?\d\d)?)(?: \(.*\))?$"
_PROBLEM = "is not a time. Correct it, or give the format with --time-format."
_OTHER_UNIT = "is not in the same unit as the other times. Correct it."


def read_times(table: Table, column: str, time_format: str | None = None) -> pl.Series:
    """Epoch numbers in any usual unit, or dates. Blank and missing cells are null."""
    values = table.frame[column]
    if values.dtype in (pl.Datetime, pl.Date):
        microseconds = values.dt.epoch("us")
        return values.dt.epoch("ns").set(microseconds.abs() > _LIMIT_MICROSECONDS, None)
    time_format, zones = stated_zones(time_format or "")
    unit, pattern = (time_format, None) if time_format in _UNITS else (None, time_format)
    if values.dtype.is_numeric() and not pattern:
        return _from_numbers(table, column, values, unit)
    text = values.cast(pl.String)
    if not table.bare:
        text = text.str.strip_chars().replace("", None)
    if text.head(9).is_in(MISSING).any() or text.head(9).has_nulls():
        text = blanked(text)
    if not pattern and blanked(text.drop_nulls().head(9)).str.contains(_NUMBER).mean() != 0:
        return _from_numbers(table, column, text, unit)
    text = blanked(text)
    if (text.str.starts_with("000")).any():
        text = text.set(text.str.contains(_NEVER), None)
    if pattern:
        times = _from_pattern(table, column, text, pattern, zones)
    else:
        times = _from_dates(table, column, _tidied(table, column, text, zones))
    table.refuse(column, times.is_null() & text.is_not_null(), _PROBLEM)
    return times


def counts_seconds(values: pl.Series) -> bool:
    """Whether times start as small numbers, so that later ones are not a spreadsheet's days."""
    first = values.head(50).cast(pl.String).cast(pl.Float64, strict=False)
    return bool(((first > 0) & (first < 1e7)).any() or (first.count() and (first <= 0).all()))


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
    if values.dtype == pl.String and numbers.null_count() > values.null_count():
        values = blanked(values)  # so that whole numbers keep all their digits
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
    compact = _COMPACT.get(len(str(typical)))
    if not stated and compact and str(typical).startswith(("19", "20")):
        dates = _parse(numbers.cast(pl.Int64, strict=False).cast(pl.String), compact)
        if dates.null_count() == numbers.null_count():
            return dates
    if stated != "excel" and (mixed := _in_mixed_units(table, column, numbers)) is not None:
        return mixed
    unit = next((10**power for power in (9, 6, 3) if typical * 10**power < 9e18), 1)
    table.refuse(column, ~numbers.is_between(-(limit := 92 * 10**17 // unit), limit), _OTHER_UNIT)
    return _scaled(numbers, unit)


def _in_mixed_units(table: Table, column: str, numbers: pl.Series) -> pl.Series | None:
    """Each time in the unit that its size tells, if they are recent dates of unlike sizes.

    Among such dates, 0 and -1 mark a missing time. A clock that counts from 0 also has numbers of
    all sizes, but then many are no recent date in any unit.
    """
    least, most = numbers.min(), numbers.max()
    if most < _RECENT[0] or least > most / 10:  # type: ignore[operator]
        return None
    numbers = numbers.set((numbers == 0) | (numbers == -1), None)
    seconds = numbers.cast(pl.Float64)
    units = [SECOND // per_second for per_second in (1, 10**3, 10**6, 10**9)]
    recent = [(seconds * (unit / SECOND)).is_between(*_RECENT) for unit in units]
    dated = pl.select(pl.any_horizontal(recent)).to_series()
    if dated.sum() < 0.9 * numbers.count():
        return None
    usual = max(range(len(units)), key=lambda place: recent[place].sum())
    # An older date can only be in the unit of most rows.
    recent[usual] |= ~dated & (seconds * (units[usual] / SECOND)).is_between(10**8, _RECENT[0])
    table.refuse(column, ~pl.select(pl.any_horizontal(recent)).to_series(), _OTHER_UNIT)
    times = (
        _scaled(numbers.set(~fits, None), unit) for unit, fits in zip(units, recent, strict=True)
    )
    return pl.select(pl.coalesce(times)).to_series()


def _scaled(numbers: pl.Series, unit: int) -> pl.Series:
    whole = numbers.cast(pl.Int64)
    if numbers.dtype.is_integer():
        return whole * unit
    return whole * unit + ((numbers - whole) * unit / 1000).round().cast(pl.Int64) * 1000


def _tidied(table: Table, column: str, text: pl.Series, zones: dict[str, str]) -> pl.Series:
    """Dates in fewer spellings: the day, a space, the clock, and an offset unless it is UTC."""
    first = text.drop_nulls().head(5)
    for spelling, usual in ((_YEAR_LAST, "${1} ${2} ${4} ${3}"), (_FROM_GMT, " ${1}")):
        text = text.str.replace(spelling, usual) if first.str.contains(spelling).any() else text
    text = text.str.replace(r"(\d)T(\d)", "${1} ${2}").str.replace(r" ?(Z|UTC|GMT)$", "")
    return with_offsets(table, column, text.str.replace_all(", ", " ", literal=True), zones)


def _from_pattern(
    table: Table, column: str, text: pl.Series, pattern: str, zones: dict[str, str]
) -> pl.Series:
    # The parser would pass over a zone's name, as if it were UTC.
    times = _parse(text, pattern.replace("%Z", "%#z"))
    if times.null_count() == text.null_count():
        return times
    if "%Z" in pattern and not pattern.endswith("%Z"):
        raise LongplayError("In --time-format, %Z must come last. Try it without --time-format.")
    tidy = _tidied(table, column, text.set(times.is_not_null(), None), zones)
    clock = re.sub(r" ?%[#:]?[zZ]$", "", pattern).replace("%dT%H", "%d %H").replace(", ", " ")
    for zone in ("", " %#z"):
        times = times.fill_null(_parse(tidy, clock + zone))
    return times


def _from_dates(table: Table, column: str, text: pl.Series) -> pl.Series:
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
