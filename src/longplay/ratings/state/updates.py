"""Take one rating into the running figures, biases and factors of its user and item."""

import numpy as np

from longplay.compiled import kernel, normal
from longplay.ratings.state import statistics as m
from longplay.ratings.state.statistics import RunningStatistics

_USER_PRIOR, _ITEM_PRIOR, _FACTOR_PRIOR = 0.25, 0.15, 0.08  # variances


@kernel
def learn(
    stats: RunningStatistics, u: int, i: int, rating: float, residual: float, now: float, whole: int
) -> None:
    user, item, overall = stats.user[u], stats.item[i], stats.overall
    if not item[m.COUNT]:  # items break the symmetry of the factors, in order of first rating
        overall[m.ITEMS_RATED] += 1
        for f in range(m.FACTORS):
            item[m.FACTOR_MEAN + f] = 0.05 * normal(int(overall[m.ITEMS_RATED]), 2 * f)
    if not user[m.COUNT]:
        user[m.LOWEST] = user[m.HIGHEST] = rating
    if user[m.COUNT] < 10:
        overall[m.NEWCOMERS] += 0.003 * (rating - item[m.BIAS] - overall[m.NEWCOMERS])
    overall[m.DRIFT] += 0.002 * (rating - item[m.BIAS] - overall[m.DRIFT])
    overall[m.LEARNED], overall[m.LATEST] = overall[m.LEARNED] + 1, now
    if now - stats.user_times[u, 1] > m.SITTING:
        user[m.SITTING_COUNT] = user[m.SITTING_SUM] = 0
        user[m.CERTAINTY] *= 0.99  # tastes may have moved
    user[m.SITTING_COUNT] += 1
    user[m.SITTING_SUM] += rating - item[m.BIAS]
    user[m.WHOLE] += 0.1 * (whole - 0.5 - user[m.WHOLE])
    user[m.QUALITY] += 0.15 * (item[m.BIAS] - user[m.QUALITY])
    user[m.LOWEST], user[m.HIGHEST] = min(user[m.LOWEST], rating), max(user[m.HIGHEST], rating)
    slot = int(user[m.COUNT]) % m.HISTORY
    stats.history_item[u, slot] = i
    stats.history[u, slot, 0] = rating
    stats.history[u, slot, 1] = rating - item[m.BIAS]
    _update_factors(user, item, residual)
    local = residual - 0.5 * user[m.MEDIUM]  # what the user's mood of the moment does not explain
    user_doubt = _USER_PRIOR * (1 - user[m.CERTAINTY])
    item_doubt = _ITEM_PRIOR * (1 - item[m.CERTAINTY])
    noise = (user[m.SURPRISE] + 8 * m.NOISE) / (user[m.COUNT] + 8)
    total = user_doubt + item_doubt + noise
    _update_side(user, stats.user_times[u], rating, residual, user_doubt / total, now)
    slot = int(item[m.COUNT]) % m.RATERS
    _update_side(item, stats.item_times[i], rating, local, item_doubt / total, now)
    stats.raters[i, slot] = u
    stats.rater_residual[i, slot] = local * (1 - item_doubt / total)


@kernel
def _update_side(
    side: np.ndarray, times: np.ndarray, rating: float, residual: float, gain: float, now: float
) -> None:
    """Update the running figures of a user or an item."""
    if not side[m.COUNT]:
        times[0] = now
    times[1] = now
    side[m.COUNT] += 1
    side[m.SUM] += rating
    side[m.SQUARES] += rating * rating
    side[m.SURPRISE] += residual * residual
    side[m.BIAS] += gain * residual
    side[m.CERTAINTY] += gain * (1 - side[m.CERTAINTY])
    for column, rate in ((m.FAST, 0.45), (m.MEDIUM, 0.15), (m.SLOW, 0.04)):
        side[column] += rate * (residual - side[column])


@kernel
def product(user: np.ndarray, item: np.ndarray) -> float:
    total = 0.0
    for f in range(m.FACTOR_MEAN, m.FACTOR_MEAN + m.FACTORS):
        total += user[f] * item[f]
    return total


@kernel
def _update_factors(user: np.ndarray, item: np.ndarray, residual: float) -> None:
    error, variance = residual - product(user, item), m.NOISE
    for f in range(m.FACTOR_MEAN, m.FACTOR_MEAN + m.FACTORS):
        doubts = (1 - user[f + m.FACTORS]) * item[f] ** 2 + (1 - item[f + m.FACTORS]) * user[f] ** 2
        variance += _FACTOR_PRIOR * doubts
    for f in range(m.FACTOR_MEAN, m.FACTOR_MEAN + m.FACTORS):
        p, q = user[f], item[f]
        for side, partner in ((user, q), (item, p)):
            gain = _FACTOR_PRIOR * (1 - side[f + m.FACTORS]) / variance
            side[f] += gain * partner * error
            side[f + m.FACTORS] += gain * partner * partner * (1 - side[f + m.FACTORS])
