"""95% intervals, from resampling users and from the spread over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from pydantic import BaseModel
from scipy import sparse

_CELLS = 5_000_000  # replicates times users
# Among this many, the times that a user is drawn are as good as independent, and Poisson.
_MANY_USERS = 1000
_POISSON = np.repeat(np.arange(6, dtype=np.float32), [94, 95, 47, 15, 4, 1])  # for each byte


class Estimate(BaseModel, frozen=True):
    """A value with its 95% interval, or the reason that there is none."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Draws:
    """A value and its bootstrap replicates. Those of one `Resampler` can be subtracted in pairs."""

    value: float = np.nan
    replicates: np.ndarray = field(default_factory=lambda: np.empty(0))
    bounds: tuple[float, float] = (-np.inf, np.inf)
    #: The interval reaches at least this high: no resampling of all zeros can show it.
    least_high: float = -np.inf
    reason: str | None = None

    def __sub__(self, other: Draws) -> Draws:
        if self.reason or other.reason:
            return Draws(reason=self.reason or other.reason)
        size = min(len(self.replicates), len(other.replicates))
        return Draws(self.value - other.value, self.replicates[:size] - other.replicates[:size])

    def estimate(self) -> Estimate:
        if self.reason:
            return Estimate(reason=self.reason)
        low, high = np.nanquantile(self.replicates, [0.025, 0.975])
        low, high = np.clip([low, max(high, self.least_high)], *self.bounds)
        return Estimate(value=self.value, low=min(low, self.value), high=max(high, self.value))


class Resampler:
    """Draws the same users for every metric and every model, so that differences are paired."""

    def __init__(self, users: np.ndarray, seed: int = 0) -> None:
        self.users = np.unique(users)
        size, rng = len(self.users), np.random.default_rng(seed)
        self.weights = np.empty((int(np.clip(_CELLS // max(size, 1), 200, 1000)), size), np.float32)
        if size > _MANY_USERS:
            draws = np.frombuffer(rng.bytes(self.weights.size), np.uint8)
            _POISSON.take(draws, out=self.weights.ravel(), mode="wrap")
            return
        for row in self.weights:
            row[:] = np.bincount(rng.integers(size, size=size), minlength=size)

    def ratio(
        self,
        users: np.ndarray,
        numerator: np.ndarray,
        denominator: np.ndarray | float = 1.0,
        bounds: tuple[float, float] = (-np.inf, np.inf),
        if_empty: str = "There is nothing to average.",
    ) -> Draws:
        """sum(numerator) / sum(denominator), over rows that each belong to one of `users`."""
        index = np.searchsorted(self.users, users)
        top, bottom = (
            np.bincount(index, np.broadcast_to(values, index.shape), len(self.users))
            for values in (numerator, denominator)
        )
        if not bottom.sum():
            return Draws(reason=if_empty)
        sums = self.weights @ np.stack([top, bottom], 1).astype(np.float32)
        replicates = sums[:, 0] / np.where(sums[:, 1], sums[:, 1], np.nan)
        rule_of_three = 3 / bottom.sum() if bounds == (0, 1) and not top.any() else -np.inf
        return Draws(float(top.sum() / bottom.sum()), replicates, bounds, rule_of_three)

    def distinct_share(self, users: np.ndarray, items: np.ndarray, n_items: int) -> Draws:
        """The share of `n_items` that occur. Resampling can only lose items, so it is recentred."""
        seen, rows = np.unique(items, return_inverse=True)
        shape = (len(seen), len(self.users))
        ones = np.ones(len(rows), np.float32)
        pairs = sparse.csr_array((ones, (rows, np.searchsorted(self.users, users))), shape)
        parts = np.array_split(self.weights, 10)
        shares = np.concatenate([(pairs @ part.T > 0).sum(0) for part in parts]) / n_items
        value = len(seen) / n_items
        return Draws(value, shares - shares.mean() + value, (0, 1))


def normal_like(values: np.ndarray, size: int) -> np.ndarray:
    """`size` normal errors with the spread of a few costly replicates.

    Two models' errors are as correlated as their `values` are, so their difference keeps its spread.

    >>> up, down = (normal_like(np.array(each), 5000) for each in ([1.0, 2, 3], [3.0, 2, 1]))
    >>> round(float(up.std()), 1), round(float((up - down).std()), 1)
    (1.0, 2.0)
    """
    mixes = np.random.default_rng(0).standard_normal((size, len(values)))
    return mixes @ (values - values.mean()) / np.sqrt(len(values) - 1)


def over_seeds(runs: Sequence[Draws], stream: int = 0) -> Draws:
    """The mean of several seeds' runs. Its replicates add Student's t for the spread among them.

    Give each model its own `stream`: unlike users, seeds are not shared between models.
    """
    defined = [run for run in runs if not run.reason]
    if len(defined) < 2:
        return (defined or runs)[0]
    values = np.array([run.value for run in defined])
    replicates = np.mean([run.replicates for run in defined], axis=0)
    t = np.random.default_rng(stream).standard_t(len(values) - 1, len(replicates))
    spread = t * values.std(ddof=1) / np.sqrt(len(values))
    return replace(defined[0], value=float(values.mean()), replicates=replicates + spread)
