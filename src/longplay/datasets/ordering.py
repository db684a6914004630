"""Put rows in order, as fast as a log of many millions needs."""

import numpy as np
import polars as pl

_BLOCK = 1 << 16  # keys worked on together, so that they stay in the cache


def runs_backwards(times: pl.Series, users: pl.Series) -> bool:
    """Whether a file has its newest rows first: all through, or user by user.

    Nine steps in ten must go back, which allows for late rows and for the starts of parts.

    >>> runs_backwards(pl.Series([5, 5, 4, 9, 8]), pl.Series(["a", "a", "a", "b", "b"]))
    True
    """
    if times.is_sorted():
        return False
    first = users.head(_BLOCK)
    steps = times.head(_BLOCK).diff().filter(first == first.shift()).to_numpy()
    if len(steps) >= len(first) / 2 and steps.any():  # each user's rows are together
        return bool((steps < 0).sum() > 9 * (steps > 0).sum())
    keys = times.to_numpy()
    return bool(np.count_nonzero(keys[1:] < keys[:-1]) > 9 * np.count_nonzero(keys[1:] > keys[:-1]))


def stable_order(keys: np.ndarray) -> np.ndarray:
    """As a stable `argsort`. NumPy sorts plain numbers far faster, so each carries its own place.

    >>> stable_order(np.array([3 * 10**18, -5, 7, -5])).tolist()
    [1, 3, 2, 0]
    """
    if not (keys[1:] < keys[:-1]).any():
        return np.arange(len(keys), dtype=np.uint32)
    blocks = [slice(begin, begin + _BLOCK) for begin in range(0, len(keys), _BLOCK)]
    # Times in nanoseconds are mostly whole seconds, or milliseconds.
    units = (unit for unit in (10**9, 10**6) if all(_divides(unit, keys[at]) for at in blocks))
    unit, shift = next(units, 1), len(keys).bit_length()
    least, most = int(keys.min()) // unit, int(keys.max()) // unit
    packed, places, order = np.empty(len(keys), np.uint64), np.arange(_BLOCK, dtype=np.uint64), None
    for low in range(0, (most - least).bit_length(), 64 - shift):  # as a radix sort, low bits first
        for at in blocks:
            own = (keys[at] if order is None else keys[order[at]]).astype(np.int64, copy=False)
            digit = (own // unit - least).view(np.uint64) >> low
            packed[at] = digit << shift | places[: len(digit)] + at.start
        packed.sort()
        found = packed.astype(np.uint32)
        found &= (1 << shift) - 1
        order = found if order is None else order[found]
    assert order is not None
    return order


def _divides(unit: int, values: np.ndarray) -> bool:
    values = values.astype(np.int64, copy=False)
    return bool((values // unit * unit == values).all())
