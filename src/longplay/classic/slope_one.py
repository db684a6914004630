"""Slope One (Lemire and Maclachlan, 2005)."""

import numpy as np

from longplay.classic.matrix import Rows, differences, grouped
from longplay.compiled import in_threads, kernel


def mean_deviations(users: Rows, items: Rows, user: np.ndarray, item: np.ndarray) -> np.ndarray:
    """For each pair, the mean over the user's items j of (how far `item` is rated above j)."""
    offsets, order = grouped(item, len(items.offsets) - 1)
    out = np.empty(len(user))
    in_threads(_deviations, len(user) // 1000, users, items, offsets, order, user, out)
    return out


@kernel
def _deviations(
    users: Rows,
    items: Rows,
    offsets: np.ndarray,
    order: np.ndarray,
    user: np.ndarray,
    out: np.ndarray,
    first: int,
    stride: int,
) -> None:
    sums = np.empty((len(offsets) - 1, 2), np.float32)
    for item in range(first, len(sums), stride):
        if offsets[item] == offsets[item + 1]:
            continue
        differences(items, users, item, False, sums)
        for query in order[offsets[item] : offsets[item + 1]]:
            total, relevant = 0.0, 0
            for other in users.column[users.offsets[user[query]] : users.offsets[user[query] + 1]]:
                total += sums[other, 0] / max(sums[other, 1], np.float32(1))
                relevant += sums[other, 1] > 0
            out[query] = total / max(relevant, 1)
