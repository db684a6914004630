"""What the state remembers of users, items and their pairs."""

from typing import NamedTuple

import numpy as np

from longplay.ratings.events import padded
from longplay.storage.model_file import Arrays

FACTORS = 8
HISTORY = 24  # a user's latest ratings that are kept
RATERS = 48  # an item's latest raters that are kept
FEATURE_SLOTS, TAG_SLOTS = 16, 32  # labels kept for an item
NOISE = 0.55  # the variance of a standardised rating that no model explains
SITTING = 1800.0  # idle seconds that end a sitting

# Columns of `RunningStatistics.user` and `RunningStatistics.item`. Ratings are standardised.
COUNT, BIAS, CERTAINTY, SUM, SQUARES, SURPRISE, FAST, MEDIUM, SLOW = range(9)
SITTING_COUNT, SITTING_SUM, WHOLE, LOWEST, HIGHEST, QUALITY, TAGS_GIVEN = range(9, 16)
FACTOR_MEAN, FACTOR_CERTAINTY, WIDTH = 16, 16 + FACTORS, 16 + 2 * FACTORS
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
        labels = FEATURE_SLOTS + TAG_SLOTS

        def rows(dtype: type, *shape: int) -> np.ndarray:
            return np.zeros((0, *shape), dtype)

        return cls(
            np.zeros(5),
            *(
                rows(np.float32, WIDTH),
                rows(float, 2),
                rows(np.int32, HISTORY),
                rows(np.float32, HISTORY, 2),
            ),
            *(
                rows(np.float32, WIDTH),
                rows(float, 2),
                rows(np.int32, RATERS),
                rows(np.float32, RATERS),
            ),
            *(rows(np.int32, labels), rows(np.float32, labels), rows(np.uint64)),
            np.zeros((slots, 2), np.float32),
            np.zeros(slots, np.uint32),
        )

    def grown(self, n_users: int, n_items: int, copy: bool) -> RunningStatistics:
        """With rows for this many users and items. With `copy`, it shares nothing with this one."""
        sizes = dict.fromkeys(_PER_USER, n_users) | dict.fromkeys(_PER_ITEM, n_items)
        return RunningStatistics(
            *(
                padded(array, sizes.get(name, 0))
                if copy or len(array) < sizes.get(name, 0)
                else array
                for name, array in self._asdict().items()
            )
        )

    def to_arrays(self) -> Arrays:
        return self._asdict()
