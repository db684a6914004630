"""Position bias: a row is taken if it is looked at, and if its item appeals.

The chance of a look depends on the position alone, and the appeal on the item alone. The two are
told apart by items that were shown in several positions.
"""

import numpy as np

_PRIOR_TAKES = 5.0  # a position with few rows is held toward the mean position
_ROUNDS = 500
_LEAST = 0.02


def fit_exposure(item: np.ndarray, position: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Each position's chance of a look, against the best one's. By alternating Poisson fits.

    Item 0 is taken half as often in second place, though the better item 1 lifts that place's rate:

    >>> item, position = np.repeat([[0, 0, 1], [0, 1, 1]], 10_000, 1)
    >>> taken = np.concatenate([np.arange(10_000) < n for n in (4000, 2000, 9000)])
    >>> fit_exposure(item, position, taken).round(1).tolist()
    [1.0, 0.5]
    """
    width = int(position.max()) + 1
    cells, shown = np.unique(item.astype(np.int64) * width + position, return_counts=True)
    row, column = np.divmod(cells, width)
    by_item, by_position = np.bincount(item, taken), np.bincount(position, taken)
    rate, exposure = taken.mean(), np.ones(width)
    for _ in range(_ROUNDS):
        looks = np.bincount(row, shown * exposure[column])
        appeal = (by_item + 0.1) / (looks + 0.1 / rate)
        expected = np.bincount(column, shown * appeal[row])
        fitted = (by_position + _PRIOR_TAKES) / (expected + _PRIOR_TAKES)
        fitted /= np.average(fitted[column], weights=shown)
        moved, exposure = np.abs(fitted - exposure).max(), fitted
        if moved < 1e-5:
            break
    return (exposure / exposure.max()).clip(_LEAST)


def debiasing_weights(item: np.ndarray, exposure: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Weights under which the rows count as if each had been in the best position.

    A take where half look counts twice. The rows passed over give up as much, so the mean stays 1.

    >>> taken = np.arange(1000) < 100
    >>> debiasing_weights(np.zeros(1000, int), np.full(1000, 0.5), taken)[[0, -1]].round(2)
    array([2.  , 0.89], dtype=float32)
    """
    rate = max(taken.sum(), 1) / exposure.sum()
    appeal = (np.bincount(item, taken) + 1) / (np.bincount(item, exposure) + 1 / rate)
    appeal = appeal.clip(max=0.95)[item]
    return np.where(taken, 1 / exposure, (1 - appeal) / (1 - exposure * appeal)).astype(np.float32)
