"""Which items meet a SQL condition, found in bounded time and memory."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field

from longplay.errors import LongplayError
from longplay.selection.rules.sql import Parser, Unreadable

MOST_CHARACTERS = 4000
Condition = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]

_FIRST_BYTES, _MOST_BYTES = 1 << 18, 1 << 26  # of a slice, for each time that a column is read
_SLICE_SECONDS, _MOST_SECONDS = 0.1, 2.0


def matching(
    condition: str, names: Sequence[str], column: Callable[[str], pl.Series]
) -> np.ndarray:
    """Which rows meet the condition. One that it is null for does not.

    >>> table = pl.DataFrame({"price": [10, 40, None], "tags": ["a|b", "a", "b"]})
    >>> matching("Price < 30 or not list_contains(tags, 'a')", table.columns, table.get_column)
    array([ True, False,  True])
    """
    try:
        if len(condition) > MOST_CHARACTERS:
            raise Unreadable(f"has over {MOST_CHARACTERS:,} characters")
        test = (parser := Parser(condition, names)).whole()
        frame = pl.DataFrame([column(name) for name in dict.fromkeys(parser.read or names[:1])])
        read = sum(frame[name].estimated_size() for name in parser.read)
        return _in_slices(test, frame, len(condition) + read / len(frame))
    except Unreadable as error:
        cause = str(error)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = "does not fit its columns: " + str(error).partition("\n")[0].rstrip(".")
    raise LongplayError(f"The condition {condition[:80]!r} {cause}. Rewrite it.")


def _in_slices(test: pl.Expr, frame: pl.DataFrame, row_bytes: float) -> np.ndarray:
    """Each slice is as long as the pace so far allows, so the deadline is never overrun by much."""
    found, done, began = np.empty(len(frame), bool), 0, time.perf_counter()
    size = _FIRST_BYTES / row_bytes
    while done < len(frame):
        rows = frame.slice(done, int(size) + 1)
        met = rows.select(test).to_series()
        if met.dtype not in (pl.Boolean, pl.Null):
            raise Unreadable("is not true or false, as price < 30 is")
        found[done : done + len(rows)] = met.cast(pl.Boolean).fill_null(False).to_numpy()
        done, seconds = done + len(rows), time.perf_counter() - began
        if seconds > _MOST_SECONDS and done < len(frame):
            raise Unreadable(f"takes over {_MOST_SECONDS:g} s")
        size = min(done * _SLICE_SECONDS / seconds, _MOST_BYTES / row_bytes)
    return found
