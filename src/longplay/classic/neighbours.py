"""Ratings from a user's nearest neighbours, by mean squared difference."""

import numpy as np

from longplay.classic.matrix import Rows, differences, grouped
from longplay.compiled import in_threads, kernel


def neighbour_means(
    users: Rows, items: Rows, values: np.ndarray, user: np.ndarray, item: np.ndarray, k: int
) -> np.ndarray:
    """For each pair, the mean of `values` (one per entry of `items`) over the k users most like
    `user` who rated `item`, weighted by similarity; NaN where there is none.

    Similarity is 1 / (1 + the mean squared difference on the items that both rated). Among equals,
    whoever rated the item first is nearer.
    """
    offsets, order = grouped(user, len(users.offsets) - 1)
    means, values = np.empty(len(user)), values.astype(np.float32)
    in_threads(_means, len(user) // 1000, users, items, values, offsets, order, item, k, means)
    return means


@kernel
def _means(
    users: Rows,
    items: Rows,
    values: np.ndarray,
    offsets: np.ndarray,
    order: np.ndarray,
    item: np.ndarray,
    k: int,
    out: np.ndarray,
    first: int,
    stride: int,
) -> None:
    n_users = len(offsets) - 1
    sums, similarity = np.empty((n_users, 2), np.float32), np.empty(n_users, np.float32)
    nearest, theirs = np.empty(k, np.float32), np.empty(k, np.float32)
    for user in range(first, n_users, stride):
        if offsets[user] == offsets[user + 1]:
            continue
        differences(users, items, user, True, sums)
        for other in range(n_users):
            count = sums[other, 1]
            similarity[other] = count / max(sums[other, 0] + count, np.float32(1))
        similarity[user] = 1
        for query in order[offsets[user] : offsets[user + 1]]:
            begin, end = items.offsets[item[query]], items.offsets[item[query] + 1]
            raters = items.column[begin:end]
            nearest[:], theirs[:], floor = 0, 0, np.float32(0)
            for index in range(len(raters)):
                candidate = similarity[np.uint32(raters[index])]
                if candidate > floor:  # insert it in order, after its equals
                    place = k - 1
                    while place and nearest[place - 1] < candidate:
                        nearest[place] = nearest[place - 1]
                        theirs[place] = theirs[place - 1]
                        place -= 1
                    nearest[place], theirs[place] = candidate, values[begin + index]
                    floor = nearest[k - 1]
            total = weight = 0.0
            for place in range(k):
                total = total + nearest[place] * theirs[place]
                weight = weight + nearest[place]
            out[query] = total / weight if weight else np.nan
