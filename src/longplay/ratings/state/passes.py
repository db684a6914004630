"""The one compiled pass that builds states: for training, for both protocols and for serving."""

import numpy as np

from longplay.compiled import kernel
from longplay.ratings.state import affinities
from longplay.ratings.state import statistics as m
from longplay.ratings.state.features import read_state
from longplay.ratings.state.statistics import RunningStatistics
from longplay.ratings.state.updates import learn

READ_FRESH, READ_FROZEN, LEARN, READ_AND_LEARN, FEATURE, TAG = range(6)


@kernel
def run(
    stats: RunningStatistics,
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
    keys, values, ends = affinities.room_for_terms()
    beliefs, row = np.empty((affinities.EXPERTS, 2)), 0
    for n in range(len(action)):
        u, i = user[n], item[n]
        if action[n] >= FEATURE:
            affinities.take_label(stats, u, i, other[n], value[n], action[n] == TAG)
            continue
        affinities.find_terms(stats, u, i, keys, values, ends)
        affinities.predict_residuals(stats.keys, stats.weights, keys, values, ends, beliefs)
        if action[n] != LEARN:
            read_state(stats, u, i, seconds[n], action[n] == READ_FROZEN, beliefs, states[row])
            row += 1
        if action[n] >= LEARN:
            residual = value[n] - stats.user[u, m.BIAS] - stats.item[i, m.BIAS]
            affinities.update_weights(
                stats.keys, stats.weights, keys, values, ends, beliefs, residual
            )
            learn(stats, u, i, value[n], residual, seconds[n], other[n])
