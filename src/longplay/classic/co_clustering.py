"""Co-clustering (George and Merugu, 2005)."""

import numpy as np

from longplay.classic.matrix import Rows
from longplay.compiled import kernel


def co_cluster(
    users: Rows, items: Rows, sizes: tuple[int, int], epochs: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each user's and item's cluster, and what each co-cluster adds to user mean + item mean."""
    rng = np.random.default_rng(seed)
    user_means, item_means = users.means(), items.means()
    of_user = rng.integers(sizes[0], size=len(user_means))
    of_item = rng.integers(sizes[1], size=len(item_means))
    for _ in range(epochs):
        offsets = _offsets(users, of_user, of_item, *sizes)
        _assign(users, user_means, item_means, offsets, of_item, of_user)
        _assign(items, item_means, user_means, offsets.T.copy(), of_user, of_item)
    return of_user, of_item, _offsets(users, of_user, of_item, *sizes)


def _offsets(users: Rows, of_user: np.ndarray, of_item: np.ndarray, *sizes: int) -> np.ndarray:
    """A co-cluster's mean, less those of its two clusters. An empty one has the global mean."""
    totals = _totals(users, of_user, of_item, np.zeros((*sizes, 2)))

    def mean(pairs: np.ndarray) -> np.ndarray:
        return np.where(pairs[..., 1], pairs[..., 0] / pairs[..., 1].clip(1), overall)

    overall = totals[..., 0].sum() / totals[..., 1].sum()
    return mean(totals) - mean(totals.sum(1))[:, None] - mean(totals.sum(0))


@kernel
def _totals(users: Rows, of_user: np.ndarray, of_item: np.ndarray, out: np.ndarray) -> np.ndarray:
    for user in range(len(of_user)):
        for entry in range(users.offsets[user], users.offsets[user + 1]):
            out[of_user[user], of_item[users.column[entry]], 0] += users.value[entry]
            out[of_user[user], of_item[users.column[entry]], 1] += 1
    return out


@kernel
def _assign(
    rows: Rows,
    own_means: np.ndarray,
    other_means: np.ndarray,
    offsets: np.ndarray,
    of_other: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(out)):
        least = np.inf
        for cluster in range(len(offsets)):
            error = 0.0
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                other = rows.column[entry]
                guess = own_means[row] + other_means[other] + offsets[cluster, of_other[other]]
                error += (rows.value[entry] - guess) ** 2
            if error < least:
                least, out[row] = error, cluster
