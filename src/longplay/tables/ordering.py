"""Sort rows by a whole number, as fast as a log of many millions needs."""

import numpy as np


def stable_order(keys: np.ndarray) -> np.ndarray:
    """As a stable `argsort`. NumPy sorts plain numbers far faster, so each carries its own place.

    >>> stable_order(np.array([3 * 10**18, -5, 7, -5])).tolist()
    [1, 3, 2, 0]
    """
    if not (keys[1:] < keys[:-1]).any():
        return np.arange(len(keys), dtype=np.uint32)
    shift = np.uint64(len(keys).bit_length())
    room, rest = np.uint64(64) - shift, keys.astype(np.int64).view(np.uint64)
    rest -= np.int64(keys.min()).view(np.uint64)
    rest //= np.uint64(_common_unit(rest))
    order = None
    while True:  # the low digits first, as in a radix sort
        packed = rest << shift
        packed |= np.arange(len(keys), dtype=np.uint32)
        packed.sort()
        packed &= (np.uint64(1) << shift) - np.uint64(1)
        places = packed.astype(np.uint32)
        order = places if order is None else order[places]
        if rest.max() >> room == 0:
            return order
        rest = rest[places] >> room


def _common_unit(values: np.ndarray) -> int:
    """Times in nanoseconds are mostly whole seconds, or milliseconds."""
    for unit in map(np.uint64, (10**9, 10**6)):
        if not (values[:1000] % unit).any() and (values // unit * unit == values).all():
            return int(unit)
    return 1
