"""The text that exports write in place of a missing value, and when it is a real id instead."""

import polars as pl

from longplay.errors import logger

#: Markers that only a program writes.
MARKERS = [
    *("NULL", "\\N", "(null)", "<null>", "<nil>", "undefined", "(not set)"),
    *("N/A", "n/a", "#N/A", "<NA>", "NaT"),
]
#: Markers that may also be the name of a person, a band or a country.
_NAMES = ["NA", "null", "Null", "None", "none", "NaN", "nan"]
MISSING = [*MARKERS, *_NAMES]
#: In a column of numbers, these too.
NO_NUMBER = [*MISSING, "-", "?"]
#: What a site calls everyone who has not logged in.
NO_USER = ["anonymous", "Anonymous", "guest", "Guest"]

_NUMBER_OR_HASH = r"^([-+.\d]+|[-\da-fA-F]{16,})$"


def blanked(text: pl.Series, markers: list[str] = MISSING) -> pl.Series:
    """
    >>> blanked(pl.Series(["4", "NULL"])).to_list()
    ['4', None]
    """
    marked = text.is_in(markers)
    return text.set(marked, None) if marked.any() else text


def without_missing_ids(ids: pl.Series, source: str, markers: list[str] = MISSING) -> pl.Series:
    """Ids with their markers made null. `nan` stays an id if it is like the column's other ids.

    It is unlike them if they are numbers or hashes, or if it is clearly commoner than any of them,
    since a marker gathers the rows of many users or items.

    >>> without_missing_ids(pl.Series(["abba", "nan", "NULL"]), "").to_list()
    ['abba', 'nan', None]
    >>> without_missing_ids(pl.Series(["17", "nan", "NULL"]), "").to_list()
    ['17', None, None]
    """
    if not (marked := ids.is_in(markers)).any():
        return ids
    counts = dict(ids.filter(marked).alias("id").value_counts().rows())
    names, others = sorted(counts.keys() - {*MARKERS}), ids.filter(~marked)
    if names and len(others):
        if others.head(1000).str.contains(_NUMBER_OR_HASH).all():
            names = []
        else:
            most = int(others.unique_counts().max())  # type: ignore[arg-type]
            names = [name for name in names if counts[name] <= most + 2 * most**0.5]
    for name in names if len(others) else ():
        logger.warning(
            f"{source}: {name!r} in column {ids.name!r} is read as an id, since it is about as "
            "common as other ids. If it marks a missing value, leave those cells blank."
        )
    return blanked(ids, [marker for marker in counts if marker not in names])
