"""Ranking metrics, where each query has one relevant item."""

import numpy as np

from longplay.metrics.intervals import Draws, Resampler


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


def ranking_metric(
    family: str,
    lists: np.ndarray,
    targets: np.ndarray,
    liked: np.ndarray,
    users: np.ndarray,
    resampler: Resampler,
    n_items: int,
) -> Draws:
    """One metric of `lists`, which are padded with -1. A target of -2 is in no list."""
    place, made = places(lists, targets), lists >= 0
    if family == "coverage":
        return resampler.distinct_share(np.repeat(users, made.sum(1)), lists[made], n_items)
    hit = np.isfinite(place)
    numerator, denominator = {
        "ndcg": (ndcg(place), 1.0),
        "ndcg_liked": (ndcg(place) * liked, liked),
        "precision": (hit, made.sum(1)),
        "recall": (hit, 1.0),
        "hit_rate": (hit, 1.0),
        "mrr": (1 / place, 1.0),
    }[family]
    missing = {"ndcg_liked": "No held-out event is liked.", "precision": "Every list is empty."}
    reason = missing.get(family, "Every held-out row was shown and ignored.")
    return resampler.ratio(users, numerator, denominator, (0, 1), reason)
