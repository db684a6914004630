"""Random picks, and the propensities that follow from them."""

from typing import NamedTuple

import numpy as np


class Exploration(NamedTuple):
    """In a `share` of lists, the first `places` items are a uniform draw from those allowed."""

    share: float = 0.0
    places: int = 1

    def with_draws(self, scores: np.ndarray, barred: np.ndarray, k: int) -> np.ndarray:
        """`scores`, with any drawn items above all others, in the order of their drawing."""
        rng, scores = np.random.default_rng(), scores.astype(np.float32)
        for row in np.flatnonzero(rng.random(len(scores)) < self.share):
            open = np.flatnonzero(~barred[row])
            drawn = rng.choice(open, min(self.places, k, len(open)), replace=False)
            scores[row, drawn] = np.finfo(np.float32).max / np.arange(1, len(drawn) + 1)
        return scores

    def certain(self, picks: np.ndarray) -> np.ndarray:
        """The propensities of (rows, k) picks when nothing is drawn."""
        return np.ones(picks[:, : self.places].shape)

    def propensity(
        self, greedy: np.ndarray, allowed: np.ndarray, places: np.ndarray | int = 1
    ) -> np.ndarray:
        """The chance that one of `allowed` items is in some `places`. `greedy` is that with no draw.

        >>> Exploration(0.5).propensity(np.array([True, False]), np.array(4)).tolist()
        [0.625, 0.125]
        """
        return (1 - self.share) * greedy + self.share * (places / allowed.clip(1)).clip(max=1)
