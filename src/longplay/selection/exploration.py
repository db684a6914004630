"""Random picks among plausible items, and the propensities that follow from them.

Scores are on no common scale, so an item's chance depends only on its rank. A slate is a systematic
sample (Madow, 1949) in a random order. Unlike drawing one item after another, that gives each item's
chance of each position in closed form.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

#: (rows, n) columns in order of preference, k -> the (rows, k) that the caps keep, padded with -1
Cap = Callable[[np.ndarray, int], np.ndarray]

_CAPPED_SLATES = 256
_SPARE_ITEMS = 20  # for each place of a slate, to stand in for those that a cap drops


class Exploration(NamedTuple):
    """In a `share` of lists, the first `places` items are drawn, each in proportion to rank^-decay."""

    share: float = 0.0
    places: int = 1
    decay: float = 1.0

    def certain(self, picks: np.ndarray) -> np.ndarray:
        """The propensities of (rows, k) picks when nothing is drawn."""
        return np.ones(picks[:, : self.places].shape)

    def propensity(self, greedy: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        """The chance of a pick, from its chance with no draw and its chance in a draw.

        >>> Exploration(0.5).propensity(np.array([True, False]), np.array(0.25)).tolist()
        [0.625, 0.125]
        """
        return (1 - self.share) * greedy + self.share * drawn

    def inclusion(self, scores: np.ndarray, barred: np.ndarray, size: np.ndarray) -> np.ndarray:
        """(rows, columns) each one's chance of being among the `size` items that a row draws.

        No `size` is above the row's count of open columns. Tied items all take their last rank.
        By hand, 1, 1/3, 1/3 and 1/4 sum to 23/12. Of two draws the best would get over 1, so it
        gets 1 and the rest share the other.

        >>> scores, barred = np.array([[9.0, 5, 5, 7, 1]]), np.arange(5)[None] == 3
        >>> (Exploration().inclusion(scores, barred, np.array([1])) * 23).round(6).tolist()
        [[12.0, 4.0, 4.0, 0.0, 3.0]]
        >>> (Exploration().inclusion(scores, barred, np.array([2])) * 11).round(6).tolist()
        [[11.0, 4.0, 4.0, 0.0, 3.0]]
        """
        if not self.decay:
            return ~barred * (size / (~barred).sum(1).clip(1))[:, None]
        costs = np.where(barred, np.inf, np.nan_to_num(-scores))
        order = costs.argsort(1)
        costs, width = np.take_along_axis(costs, order, 1), costs.shape[1]
        ends_a_tie = costs != np.roll(costs, -1, 1)
        ranks = np.where(ends_a_tie, np.arange(1.0, width + 1), width)
        ranks = np.minimum.accumulate(ranks[:, ::-1], 1)[:, ::-1]
        weights = ranks**-self.decay * (costs < np.inf)
        # If the t best are certain, the rest share size - t. The t that fits gives the largest scale.
        tails = weights[:, ::-1].cumsum(1)[:, ::-1][:, : size.max()]
        scales = (size[:, None] - np.arange(tails.shape[1])) / np.where(tails, tails, np.inf)
        found = np.empty(weights.shape)
        np.put_along_axis(found, order, weights * scales.max(1, keepdims=True, initial=0), 1)
        return found.clip(max=1)


class SlateDraws(NamedTuple):
    """The distribution of each row's drawn slate."""

    inclusion: np.ndarray  # (rows, columns)
    size: np.ndarray  # (rows,)
    capped: dict[int, np.ndarray]  # a row's `capped_slates`, if it has any

    @property
    def chances(self) -> np.ndarray:
        """(rows, columns) of being drawn for any one place."""
        return self.inclusion / self.size.clip(1)[:, None]

    def slate(self, row: int, rng: np.random.Generator) -> np.ndarray:
        if row in self.capped:
            return rng.permutation(rng.choice(self.capped[row]))
        # In a fixed order, neighbours in the catalogue would never be drawn together.
        order = rng.permutation(self.inclusion.shape[1])
        drawn = systematic_sample(self.inclusion[row, order], rng.random(1))[0]
        return rng.permutation(order[drawn])

    def one_each(self, rng: np.random.Generator) -> np.ndarray:
        """(rows,) the column in one place of each row's slate."""
        ends = self.inclusion.cumsum(1)
        return (ends > rng.random((len(ends), 1)) * ends[:, -1:]).argmax(1)


def systematic_sample(inclusion: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(starts, size) indices: those whose stretch of the summed chances holds start, start + 1, ...

    >>> systematic_sample(np.array([1, 0.5, 0, 0.5]), np.array([0.2, 0.7])).tolist()
    [[0, 1], [0, 3]]
    """
    ends = inclusion.cumsum()
    points = starts[:, None] + np.arange(round(ends[-1]))
    return ends.searchsorted(points.clip(max=np.nextafter(ends[-1], 0)), "right")


def capped_slates(inclusion: np.ndarray, greedy: np.ndarray, cap: Cap) -> np.ndarray:
    """(slates, size) equally likely ones that keep to the caps, for one row.

    What a cap drops depends on the rest of the slate, so chances have no closed form. They are
    counted instead, over evenly spaced samples, each mended with the best items that fit.
    """
    size, ranking = len(greedy), np.argsort(-inclusion, kind="stable")
    starts = (np.arange(_CAPPED_SLATES) + 0.5) / _CAPPED_SLATES
    drawn = systematic_sample(inclusion[ranking], starts)  # as ranks
    spare = np.arange(min(_SPARE_ITEMS * size, int(np.count_nonzero(inclusion))))
    taken = (drawn[:, :, None] == spare).any(1)
    others = taken.argsort(1, kind="stable")
    others = np.where(np.take_along_axis(taken, others, 1), -1, ranking[others])
    slates = cap(np.hstack([ranking[drawn], others]), size)
    return np.vstack([greedy, slates[(slates >= 0).sum(1) == size]])
