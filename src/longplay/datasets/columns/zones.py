"""Time zones that are written as abbreviations, such as `EST`."""

import re

import polars as pl

from longplay.datasets.files.table import Table

#: Offsets from UTC. Those that are in wide use for several zones, such as `IST`, are left out.
_OFFSETS = {
    name: offset
    for offset, names in {
        "-1000": "HST",
        "-0900": "AKST",
        "-0800": "PST AKDT",
        "-0700": "MST PDT",
        "-0600": "MDT",
        "-0500": "EST CDT",
        "-0400": "EDT",
        "-0300": "ADT BRT ART",
        "+0000": "WET",
        "+0100": "BST CET WEST WAT",
        "+0200": "CEST EET SAST CAT",
        "+0300": "EEST MSK EAT IDT",
        "+0500": "PKT",
        "+0700": "WIB ICT",
        "+0800": "HKT SGT AWST",
        "+0900": "JST KST",
        "+0930": "ACST",
        "+1000": "AEST",
        "+1030": "ACDT",
        "+1100": "AEDT",
        "+1200": "NZST",
        "+1300": "NZDT",
    }.items()
    for name in names.split()
}
#: Winter times that are clear once the same column has their summer time.
_WINTERS = {"CDT": {"CST": "-0600"}, "ADT": {"AST": "-0400"}, "IDT": {"IST": "+0200"}}
_STATED = re.compile(r"[\s,]*\b([A-Z]{3,5})=([-+]\d\d):?(\d\d)[\s,]*")
_AT_THE_END = r" ([A-Z]{3,5})$"


def stated_zones(time_format: str) -> tuple[str, dict[str, str]]:
    """A time format without the zones that it defines, and their offsets.

    >>> stated_zones("%d/%m/%Y %H:%M %Z, IST=+05:30")
    ('%d/%m/%Y %H:%M %Z', {'IST': '+0530'})
    """
    zones = {name: hours + minutes for name, hours, minutes in _STATED.findall(time_format)}
    return _STATED.sub("", time_format), zones


def with_offsets(table: Table, column: str, text: pl.Series, stated: dict[str, str]) -> pl.Series:
    """Times with an offset in the place of each abbreviation."""
    if not (text.str.slice(-1) >= "A").any():
        return text
    text = text.str.replace(r"([-+]\d\d:?\d\d) [A-Z]{3,5}$", "${1}")  # it has both
    names = text.str.extract(r"\d:\d\d.*" + _AT_THE_END)
    offsets = dict(_OFFSETS)
    for name in (found := names.drop_nulls().unique().sort().to_list()):
        offsets |= _WINTERS.get(name, {})
    offsets |= stated
    unknown = [name for name in found if name not in offsets]
    table.refuse(
        column,
        names.is_in(unknown),
        "has a time zone whose offset from UTC cannot be told from its name. Give the offset in "
        f"this form: --time-format {','.join(f'{name}=+00:00' for name in unknown)}",
    )
    written = text.str.replace(_AT_THE_END, " ") + names.replace_strict(offsets, default=None)
    return written.fill_null(text)
