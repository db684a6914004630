"""Ranking metrics, where each query has one relevant item."""

import numpy as np

from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.mdp.histories import changes, ranges


def places(lists: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each target's place in its list, from 1; infinite for a miss.

    >>> places(np.array([[4, 7], [4, 7]]), np.array([7, 9])).tolist()
    [2.0, inf]
    """
    found = lists == targets[:, None]
    return np.where(found.any(1), found.argmax(1) + 1, np.inf)


def ndcg(place: np.ndarray) -> np.ndarray:
    """1 / log2(place + 1). The ideal list has the target first, and so a gain of 1.

    >>> ndcg(np.array([1, 3, np.inf])).tolist()
    [1.0, 0.5, 0.0]
    """
    return 1 / np.log2(place + 1)


def slate_ndcg(slate: np.ndarray, scores: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Each slate's NDCG with its rows in the order of `scores`. Tied rows share their places.

    NaN for a slate of one row, or with no gain. By hand, a gain in second place gives 1 / log2(3),
    and one in a tie for first (1 + 1 / log2(3)) / 2:

    >>> slate, gains = np.array([0, 0, 1, 1, 2]), np.array([1.0, 0, 1, 0, 1])
    >>> slate_ndcg(slate, np.array([1.0, 2, 5, 5, 9]), gains).round(3).tolist()
    [0.631, 0.815, nan]
    """
    sizes = np.bincount(slate)
    discounts = ndcg(1 + ranges(0 * sizes, sizes))

    def dcg(values: np.ndarray) -> np.ndarray:
        order = np.lexsort([-values, slate])
        tie = (changes(slate) | changes(values[order])).cumsum() - 1
        shared = np.bincount(tie, discounts) / np.bincount(tie)
        return np.bincount(slate, gains[order] * shared[tie])

    ideal = dcg(gains)
    return dcg(scores) / np.where((ideal > 0) & (sizes > 1), ideal, np.nan)


def ranking_metric(
    family: str,
    lists: np.ndarray,
    targets: np.ndarray,
    liked: np.ndarray,
    users: np.ndarray,
    resampler: Resampler,
    n_items: int,
) -> Draws:
    """One metric of `lists`, which are padded with -1."""
    place, made = places(lists, targets), lists >= 0
    if family == "coverage":
        made &= lists < n_items
        return resampler.distinct_share(np.repeat(users, made.sum(1)), lists[made], n_items)
    hit = np.isfinite(place)
    ratios: dict[str, tuple[np.ndarray, np.ndarray | float]] = {
        "ndcg": (ndcg(place), 1.0),
        "ndcg_liked": (ndcg(place) * liked, liked),
        "precision": (hit, made.sum(1)),
        "recall": (hit, 1.0),
        "hit_rate": (hit, 1.0),
        "mrr": (1 / place, 1.0),
    }
    missing = {"ndcg_liked": "No held-out event is liked.", "precision": "Every list is empty."}
    reason = missing.get(family, "Every held-out row was shown and ignored.")
    return resampler.ratio(users, *ratios[family], (0, 1), reason)
