"""The two episode-level metrics of Volovikova, Kuderov and Panov (2023)."""

import numpy as np


def pair_keys(groups: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The distinct (group, item) pairs, each as one integer."""
    return np.unique(groups.astype(np.int64) << 32 | items)


def interactive_hits(
    picks: np.ndarray, wanted: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Per episode: how many distinct wanted items were picked, and how many were wanted.

    `picks` are `pair_keys` of episodes. `wanted` are those of groups, and episode `e` is held
    against `group[e]`: itself, or its user. Here items 5, 5, 6 are picked and 5, 8 wanted:

    >>> zeros = np.zeros(3, int)
    >>> picks, wanted = pair_keys(zeros, np.array([5, 5, 6])), pair_keys(zeros[:2], np.array([5, 8]))
    >>> [counts.tolist() for counts in interactive_hits(picks, wanted, zeros[:1])]
    [[1], [2]]
    """
    episode, item = picks >> 32, picks & 0xFFFFFFFF
    hit = np.isin(group[episode].astype(np.int64) << 32 | item, wanted)
    counts = np.bincount(wanted >> 32, minlength=group.max() + 1)
    return np.bincount(episode[hit], minlength=len(group)), counts[group]


def correlations(episode: np.ndarray, x: np.ndarray, y: np.ndarray, n_episodes: int) -> np.ndarray:
    """Pearson's r within each episode; NaN where either side is constant.

    By hand: x - 2 = (-1, 0, 1) and y - 2 = (-1, 1, 0), so r = 1 / sqrt(2 * 2).

    >>> correlations(np.array([0, 0, 0, 1]), np.array([1, 2, 3, 1]), np.array([1, 3, 2, 1]), 2)
    array([0.5, nan])
    """

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(episode, values, n_episodes)

    size = np.maximum(np.bincount(episode, minlength=n_episodes), 1)
    dx, dy = (values - (total(values) / size)[episode] for values in (x, y))
    xx, yy = total(dx * dx), total(dy * dy)
    return total(dx * dy) / np.sqrt(np.where((xx > 1e-12) & (yy > 1e-12), xx * yy, np.nan))
