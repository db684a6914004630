"""The state of a rating: named features of the user, the item and the pair, from the past only.

Ratings are standardised, and each feature is scaled to about unit size.
"""

from collections import namedtuple
from typing import Any, cast

import numpy as np

from longplay.compiled import kernel
from longplay.ratings.state import statistics as m
from longplay.ratings.state.statistics import RunningStatistics
from longplay.ratings.state.updates import product

# fmt: off
NAMES = (
    "baseline", "feature_affinity", "tag_affinity", "feature_effect", "tag_effect",
    "neighbours_ratings", "neighbours_presence", "popularity_affinity", "own_tags",
    "latent_factors", "similar_items", "similar_items_weight", "same_item_before", "tag_count",
    "user_bias", "user_count", "user_is_new", "user_mean", "user_spread", "user_surprise",
    "user_trend_fast", "user_trend_medium", "user_trend_slow", "user_whole_ratings",
    "user_lowest", "user_highest", "user_item_quality", "user_age", "user_idle", "same_moment",
    "sitting_count", "sitting_mean", "user_tags_given",
    "last_rating_1", "last_rating_2", "last_rating_3", "last_rating_4", "last_rating_5",
    "last_item_bias_1", "last_item_bias_2", "last_item_bias_3", "last_ratings_equal",
    "item_bias", "item_count", "item_is_new", "item_mean", "item_spread", "item_surprise",
    "item_trend", "item_age", "item_idle",
    "overall_trend", "newcomers_trend", "frozen", "staleness",
)
# fmt: on
# Each feature's place. Before 0.68, numba cannot index an array by an IntEnum.
_Places = cast(Any, namedtuple)("_Places", NAMES)
F = _Places(*range(len(NAMES)))
LIMIT = 6.0
USER_BIAS_SCALE, ITEM_BIAS_SCALE = 2, 3


@kernel
def read_state(
    stats: RunningStatistics,
    u: int,
    i: int,
    now: float,
    frozen: bool,
    beliefs: np.ndarray,
    out: np.ndarray,
) -> None:
    user, item, overall = stats.user[u], stats.item[i], stats.overall
    out[:] = 0
    out[F.baseline] = user[m.BIAS] + item[m.BIAS]
    for expert in range(len(beliefs)):
        out[1 + expert] = 4 * beliefs[expert, 0]
    out[F.latent_factors] = 4 * product(user, item)
    out[F.tag_count] = np.log1p(stats.label_weight[i, m.FEATURE_SLOTS :].sum()) / 2
    _read_user(user, stats.user_times[u], now, out)
    _read_history(stats, u, i, out)
    _read_item(item, stats.item_times[i], now, out)
    out[F.overall_trend] = overall[m.DRIFT]
    out[F.newcomers_trend] = overall[m.NEWCOMERS]
    out[F.frozen] = frozen
    out[F.staleness] = _elapsed(now, overall[m.LATEST], overall[m.LEARNED] * frozen)
    for place in range(1, len(out)):
        out[place] = min(max(out[place], -LIMIT), LIMIT)


@kernel
def _read_user(user: np.ndarray, times: np.ndarray, now: float, out: np.ndarray) -> None:
    count, sitting = user[m.COUNT], user[m.SITTING_COUNT]
    out[F.user_bias] = USER_BIAS_SCALE * user[m.BIAS]
    out[F.user_count], out[F.user_is_new] = np.log1p(count) / 2 - 2, 1 / (1 + count)
    out[F.user_mean], out[F.user_spread] = user[m.SUM] / (count + 1), 2 * _spread(user)
    out[F.user_surprise] = (user[m.SURPRISE] + 2) / (count + 3) - 0.6
    out[F.user_trend_fast] = 1.5 * user[m.FAST]
    out[F.user_trend_medium] = 3 * user[m.MEDIUM]
    out[F.user_trend_slow] = 5 * user[m.SLOW]
    out[F.user_whole_ratings] = 2 * user[m.WHOLE]
    out[F.user_lowest], out[F.user_highest] = user[m.LOWEST] / 2, user[m.HIGHEST]
    out[F.user_item_quality] = 4 * user[m.QUALITY]
    out[F.user_age] = _elapsed(now, times[0], count)
    out[F.user_idle] = 2 * _elapsed(now, times[1], count)
    out[F.same_moment] = count > 0 and now == times[1]
    out[F.sitting_count] = np.log1p(sitting) / 2 * (now - times[1] <= m.SITTING)
    out[F.sitting_mean] = 2 * (user[m.SITTING_SUM] - sitting * user[m.BIAS]) / (sitting + 3)
    out[F.user_tags_given] = np.log1p(user[m.TAGS_GIVEN]) / 3


@kernel
def _read_history(stats: RunningStatistics, u: int, i: int, out: np.ndarray) -> None:
    """The user's latest ratings, and how they rated the items among them that are like this one."""
    count, history = int(stats.user[u, m.COUNT]), stats.history[u]
    similar = weight = equal = 0.0
    for lag in range(min(count, m.HISTORY)):
        slot = (count - 1 - lag) % m.HISTORY
        earlier = stats.history_item[u, slot]
        residual = history[slot, 1] - stats.user[u, m.BIAS]
        a, b = stats.signature[i], stats.signature[earlier]
        likeness = (_bits(a & b) / max(_bits(a | b), 1)) ** 2 * 0.9**lag
        similar, weight = similar + likeness * residual, weight + likeness
        if earlier == i and not out[F.same_item_before]:
            out[F.same_item_before] = residual
        equal += lag == equal and history[slot, 0] == history[(count - 1) % m.HISTORY, 0]
        if lag < 5:
            out[F.last_rating_1 + lag] = history[slot, 0]
        if lag < 3:
            out[F.last_item_bias_1 + lag] = 3 * (history[slot, 0] - history[slot, 1])
    out[F.similar_items] = 2 * similar / (weight + 0.5)
    out[F.similar_items_weight] = weight / 2
    out[F.last_ratings_equal] = np.log1p(equal) - 0.7


@kernel
def _read_item(item: np.ndarray, times: np.ndarray, now: float, out: np.ndarray) -> None:
    count = item[m.COUNT]
    out[F.item_bias], out[F.item_trend] = ITEM_BIAS_SCALE * item[m.BIAS], 3 * item[m.MEDIUM]
    out[F.item_count], out[F.item_is_new] = np.log1p(count) / 1.5 - 1.5, 1 / (1 + count)
    out[F.item_mean] = 2 * item[m.SUM] / (count + 2)
    out[F.item_spread] = 3 * _spread(item)
    out[F.item_surprise] = (item[m.SURPRISE] + 2) / (count + 3) - 0.6
    out[F.item_age] = _elapsed(now, times[0], count) - 1.5
    out[F.item_idle] = _elapsed(now, times[1], count) - 1.2


@kernel
def _bits(word: np.uint64) -> int:
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count


@kernel
def _elapsed(now: float, then: float, count: float) -> float:
    return np.log1p(max(now - then, 0.0)) / 10 if count else 0.0


@kernel
def _spread(side: np.ndarray) -> float:
    deviations = side[m.SQUARES] - side[m.SUM] ** 2 / max(side[m.COUNT], 1)
    return np.sqrt((max(deviations, 0) + 2) / (side[m.COUNT] + 2)) - 0.8
