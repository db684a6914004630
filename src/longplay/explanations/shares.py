"""Split a predicted rating among the things that it was made from."""

import re
from collections.abc import Callable

import numpy as np

from longplay.compiled import one_blas_thread
from longplay.ratings.events import RatingData, RatingEvents, RatingModel, Scale
from longplay.ratings.state.affinities import label_terms
from longplay.ratings.state.features import ITEM_BIAS_SCALE, NAMES, USER_BIAS_SCALE, F

_ORDERS = 16
_GROUPS = {
    "last_|sitting_|same_moment|user_(trend|idle|item_quality)": "the user's latest ratings",
    "user(?!_and_item)": "how this user rates",
    "item|tag_count|(tag|feature)_effect": "how others rate it",
    "overall|newcomers|frozen|staleness": "when it is asked",
    "same_item_before": "the user's earlier rating of it",
    "": "the user's taste for items like it",
}


def shapley(value: Callable[[np.ndarray], np.ndarray], players: int) -> tuple[float, np.ndarray]:
    """The value of no one, and each player's share of the rest, over sampled orders of joining.

    `value` maps (coalitions, players) masks to numbers. Each order's shares add up exactly.

    >>> base, shares = shapley(lambda on: 1 + 2.0 * on[:, 0] + 4.0 * on.all(1), 2)
    >>> base, shares.tolist()
    (1.0, [4.0, 2.0])
    """
    turns = np.random.default_rng(0).permuted(
        np.tile(np.arange(players), (_ORDERS // 2, 1)), axis=1
    )
    turns = np.vstack([turns, players - 1 - turns])  # each order, and its reverse
    masks = turns[:, None, :] < np.arange(players + 1)[:, None]
    values = value(masks.reshape(_ORDERS * (players + 1), players)).reshape(_ORDERS, -1)
    return float(values[0, 0]), np.take_along_axis(np.diff(values), turns, 1).mean(0)


def rating_shares(
    model: RatingModel, scale: Scale, data: RatingData, pair: RatingEvents
) -> tuple[float, dict[str, float], dict[int, float]]:
    """The prediction for a new user and a new item, and the shares of features and of labels.

    The last user and the last item of `data` must be new ones.
    """
    from longplay.ratings.agents.agent import Agent  # and so PyTorch, which lists do without

    user = np.array([data.n_users - 1, pair.user[0]], np.int32)
    item = np.array([data.n_items - 1, pair.item[0]], np.int32)

    def pairs(own_user: np.ndarray, own_item: np.ndarray) -> RatingEvents:
        blank, time = np.zeros(len(own_user), np.float32), pair.time.repeat(len(own_user))
        return RatingEvents(user[own_user], item[own_item], blank, time)

    if not isinstance(model, Agent):  # a baseline has no state: only who and what
        neither, item_only, user_only, both = (
            scale.fitted(model.predict(data, pairs(np.array([u]), np.array([i])), False))[0]
            for u, i in ((0, 0), (0, 1), (1, 0), (1, 1))
        )
        together = both - user_only - item_only + neither
        alone = {"user": user_only - neither, "item": item_only - neither}
        return neither, alone | {"user_and_item": together}, {}

    blank, state = model.builder.states(data, pairs(np.arange(2), np.arange(2)), False)
    labels, terms = label_terms(model.builder.statistics, pair.user[0], pair.item[0])
    by_label = np.zeros((len(labels), len(NAMES)), np.float32)
    by_label[:, F.feature_affinity : F.tag_effect + 1] = 4 * terms
    rest = state - blank - by_label.sum(0)
    by_feature = np.diag(rest)
    # The baseline is the sum of these two.
    for bias, scaled in ((F.user_bias, USER_BIAS_SCALE), (F.item_bias, ITEM_BIAS_SCALE)):
        by_feature[bias, F.baseline] = rest[bias] / scaled
        by_feature[F.baseline, F.baseline] -= rest[bias] / scaled
    changed = np.flatnonzero(np.abs(by_feature.diagonal()) > 1e-6)
    moves = np.vstack([by_feature[changed], by_label])

    def value(on: np.ndarray) -> np.ndarray:
        with one_blas_thread():
            moved = on.astype(np.float32) @ moves
        return scale.fitted(model.predict_states(blank + moved))

    base, shares = shapley(value, len(moves))
    features = dict(zip((NAMES[index] for index in changed), shares.tolist(), strict=False))
    return base, features, dict(zip(labels.tolist(), shares[len(changed) :].tolist(), strict=True))


def grouped_shares(features: dict[str, float]) -> dict[str, float]:
    """The features overlap, so one's share alone can mislead. These sums are what can be read.

    >>> grouped_shares({"item_bias": 0.5, "item_mean": -0.25, "latent_factors": 0.125})
    {'how others rate it': 0.25, "the user's taste for items like it": 0.125}
    """
    sums: dict[str, float] = {}
    for name, share in features.items():
        group = next(group for pattern, group in _GROUPS.items() if re.match(pattern, name))
        sums[group] = sums.get(group, 0.0) + share
    return sums
