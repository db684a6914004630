"""What lists are like apart from their hits: variety, novelty and popularity bias."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from longplay.datasets.splits import TRAIN
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.mdp.events import Events
from longplay.mdp.policy import Domain, batches

_SKETCH = 64  # dimensions; a cosine's error is about 1/8, and averages out over pairs


@dataclass(frozen=True)
class ItemTraits:
    """What the training events and the item table say of each item."""

    events: Events
    domain: Domain

    def metric(
        self,
        family: str,
        lists: np.ndarray,
        targets: np.ndarray,
        users: np.ndarray,
        resampler: Resampler,
    ) -> Draws:
        """Of `lists`, which are padded with -1. Items that the model does not know are left out."""
        lists = np.where(lists < self.domain.n_items, lists, -1)
        made, fans = lists >= 0, self._audiences.sum(1)
        if family == "variety":
            unlike, pairs = unlike_pairs(lists, self._vectors)
            return resampler.ratio(users, unlike, pairs, (0, 1), "No list has two known items.")
        if family == "novelty":
            bits = -np.log2(fans.clip(1) / self._audiences.shape[1])
            totals = (bits[lists] * made).sum(1)
            return resampler.ratio(users, totals, made.sum(1), (0, np.inf), "Every list is empty.")
        listed = (fans[lists] * made).sum(1) / made.sum(1).clip(1)
        taken = np.append(fans, 0)[targets.clip(max=len(fans))] * made.any(1)
        reason = "No held-out event's item was had in training."
        return resampler.ratio(users, listed, taken, (0, np.inf), reason)

    @cached_property
    def _audiences(self) -> sparse.csr_array:
        """(items, users) 1 where the user took the item."""
        events, domain = self.events, self.domain
        taken = ~domain.rules.feedback.ignored(events.feedback) & (events.part == TRAIN)
        entries = np.ones(taken.sum(), np.float32), (events.item[taken], events.user[taken])
        return sparse.csr_array(entries, (domain.n_items, domain.n_users)).sign()

    @cached_property
    def _vectors(self) -> sparse.csr_array | np.ndarray:
        """Items' features, or else their audiences, projected at random. Lengths are 1 or 0."""
        if self.domain.items.has_labels:
            return self.domain.items.matrix(self.domain.n_items)
        shape = self.domain.n_users, _SKETCH
        sketch = self._audiences @ np.random.default_rng(0).standard_normal(shape, np.float32)
        return sketch / np.linalg.norm(sketch, axis=1, keepdims=True).clip(1e-9)


def unlike_pairs(
    lists: np.ndarray, vectors: sparse.csr_array | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each list's sum of 1 - cosine over its ordered pairs, and their count. Zero vectors are in none.

    With n unit vectors that sum is n^2 - |their sum|^2. By hand, of three items two are the same:

    >>> unlike_pairs(np.array([[0, 1, 2, -1]]), np.array([[1.0, 0], [1, 0], [0, 1]]))
    (array([4.]), array([6]))
    """
    counted = (lists >= 0) & ((vectors * vectors).sum(1) > 0)[lists]
    row, size = np.nonzero(counted)[0], counted.sum(1)
    entries = np.ones(len(row), np.float32), (row, lists[counted])
    listed, squares = (
        sparse.csr_array(entries, (len(lists), vectors.shape[0])),
        np.empty(len(lists)),
    )
    for batch in batches(len(lists), vectors.shape[1]):
        sums = listed[batch] @ vectors
        squares[batch] = (sums * sums).sum(1)
    return (size**2 - squares).clip(0) * (size > 1), size * (size - 1)
