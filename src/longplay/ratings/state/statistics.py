"""What the state remembers of users, items and their pairs."""

from typing import NamedTuple

import numpy as np

from longplay.ratings.events import padded

FACTORS = 8
HISTORY = 24  # a user's latest ratings that are kept
RATERS = 48  # an item's latest raters that are kept
FEATURE_SLOTS, TAG_SLOTS = 16, 32  # labels kept for an item
NOISE = 0.55  # the variance of a standardised rating that no model explains
SITTING = 1800.0  # idle seconds that end a sitting

# Columns of `RunningStatistics.user` and `RunningStatistics.item`. Ratings are standardised.
COUNT, BIAS, CERTAINTY, SUM, SQUARES, SURPRISE, FAST, MEDIUM, SLOW = range(9)
SITTING_COUNT, SITTING_SUM, WHOLE, LOWEST, HIGHEST, QUALITY, TAGS_GIVEN = range(9, 16)
FACTOR_MEAN, WIDTH = 16, 16 + 2 * FACTORS  # the factors' means, then their certainties
# Columns of `RunningStatistics.overall`.
LEARNED, LATEST, DRIFT, NEWCOMERS, ITEMS_RATED = range(5)

_PER_USER = ("user", "user_times", "history_item", "history")
_PER_ITEM = (
    "item",
    "item_times",
    "raters",
    "rater_residual",
    "labels",
    "label_weight",
    "signature",
)


class RunningStatistics(NamedTuple):
    """All zeros means that nothing is known, so new users and items need only more rows."""

    overall: np.ndarray
    user: np.ndarray
    user_times: np.ndarray  # (users, 2) seconds of the first and the latest rating
    history_item: np.ndarray  # (users, HISTORY) a ring
    history: np.ndarray  # (users, HISTORY, 2) their ratings and residuals
    item: np.ndarray
    item_times: np.ndarray
    raters: np.ndarray  # (items, RATERS) a ring
    rater_residual: np.ndarray
    labels: np.ndarray  # (items, FEATURE_SLOTS + TAG_SLOTS)
    label_weight: np.ndarray
    signature: np.ndarray  # (items,) a bit for each feature, modulo 64
    #: Hashed weights of the per-user linear models: (slots, 2) of mean and certainty, with keys.
    #: Its size is fixed, so no users-by-users or users-by-tags matrix is ever held.
    weights: np.ndarray
    keys: np.ndarray

    @classmethod
    def blank(cls, slots: int) -> RunningStatistics:
        return cls(
            overall=np.zeros(5),
            user=np.zeros((0, WIDTH), np.float32),
            user_times=np.zeros((0, 2)),
            history_item=np.zeros((0, HISTORY), np.int32),
            history=np.zeros((0, HISTORY, 2), np.float32),
            item=np.zeros((0, WIDTH), np.float32),
            item_times=np.zeros((0, 2)),
            raters=np.zeros((0, RATERS), np.int32),
            rater_residual=np.zeros((0, RATERS), np.float32),
            labels=np.zeros((0, FEATURE_SLOTS + TAG_SLOTS), np.int32),
            label_weight=np.zeros((0, FEATURE_SLOTS + TAG_SLOTS), np.float32),
            signature=np.zeros(0, np.uint64),
            weights=np.zeros((slots, 2), np.float32),
            keys=np.zeros(slots, np.uint32),
        )

    def grown(self, n_users: int, n_items: int) -> RunningStatistics:
        """With rows for this many users and items. It shares any array that has enough."""
        sizes = dict.fromkeys(_PER_USER, n_users) | dict.fromkeys(_PER_ITEM, n_items)
        short = [name for name, size in sizes.items() if len(getattr(self, name)) < size]
        return self._replace(**{name: padded(getattr(self, name), sizes[name]) for name in short})
