"""The one compiled pass that builds states: for training, for both protocols and for serving."""

import numpy as np

from longplay.compiled import kernel
from longplay.ratings.state import statistics as m
from longplay.ratings.state.affinities import (
    EXPERTS,
    MOST_TERMS,
    believe,
    find_terms,
    revise,
    take_label,
)
from longplay.ratings.state.features import read_state
from longplay.ratings.state.statistics import (
    RunningStatistics,
)
from longplay.ratings.state.updates import learn

READ_FRESH, READ_FROZEN, LEARN, READ_AND_LEARN, FEATURE, TAG = range(6)


@kernel
def run(
    statistics: RunningStatistics,
    action: np.ndarray,
    user: np.ndarray,
    item: np.ndarray,
    value: np.ndarray,
    seconds: np.ndarray,
    other: np.ndarray,
    states: np.ndarray,
) -> None:
    """Carry out each action in turn.

    For a rating, `value` is standardised and `other` is 1 if it is a whole number. For a label,
    they are its weight and its index. Each read fills the next row of `states`.
    """
    keys, values = np.empty(MOST_TERMS, np.uint64), np.empty(MOST_TERMS, np.float32)
    ends, beliefs, row = np.empty(EXPERTS, np.int64), np.empty((EXPERTS, 2)), 0
    for n in range(len(action)):
        u, i = user[n], item[n]
        if action[n] >= FEATURE:
            take_label(statistics, u, i, other[n], value[n], action[n] == TAG)
            continue
        find_terms(statistics, u, i, keys, values, ends)
        believe(statistics.keys, statistics.weights, keys, values, ends, beliefs)
        if action[n] != LEARN:
            read_state(statistics, u, i, seconds[n], action[n] == READ_FROZEN, beliefs, states[row])
            row += 1
        if action[n] >= LEARN:
            residual = value[n] - statistics.user[u, m.BIAS] - statistics.item[i, m.BIAS]
            revise(statistics.keys, statistics.weights, keys, values, ends, beliefs, residual)
            learn(statistics, u, i, value[n], residual, seconds[n], other[n])
