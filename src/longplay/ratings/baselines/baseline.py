"""What the classic rating models share."""

from typing import Any

import numpy as np

from longplay.classic import factors
from longplay.classic.matrix import Rows
from longplay.errors import LongplayError
from longplay.mdp.fit import FitOptions
from longplay.ratings.events import RatingData, RatingEvents, Scale, padded
from longplay.settings import Settings
from longplay.storage.model_file import Arrays


class Baseline:
    """Keeps what it learns in `self.learned`, and gives the mean where it knows nothing."""

    Config: type[Settings] = Settings
    online = False

    def __init__(self, config: Settings, scale: Scale) -> None:
        self.config: Any = config
        self.scale = scale
        self.learned: Arrays = {}

    def fit(self, data: RatingData, options: FitOptions) -> None:
        events = data.events
        self.learned["sizes"] = np.array(
            [len(events), events.user.max() + 1, events.item.max() + 1]
        )
        self.learned["rated"] = np.bincount(events.item) > 0
        self.learn(events, options.seed)

    def learn(self, events: RatingEvents, seed: int) -> None:
        """Fill `self.learned`."""

    def predict(self, data: RatingData, pairs: RatingEvents, stream: bool) -> np.ndarray:
        size, n_users, _ = self.learned["sizes"]
        both = (pairs.user < n_users) & padded(self.learned["rated"], data.n_items)[pairs.item]
        predictions = self.fallback(pairs.user, pairs.item)
        predictions[both] = self.estimate(data.events[:size], pairs.user[both], pairs.item[both])
        return predictions

    def estimate(self, events: RatingEvents, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Predictions for users and items that were both in the training `events`."""
        raise NotImplementedError

    def fallback(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.full(len(user), self.scale.mean)

    def observe(self, data: RatingData, new: RatingEvents) -> None:
        raise LongplayError("This model cannot take in new ratings. Train it again, or use ddpg.")

    def to_arrays(self) -> Arrays:
        return self.learned

    def load_arrays(self, arrays: Arrays) -> None:
        self.learned = arrays

    def by_user(self, events: RatingEvents, less: np.ndarray | float = 0.0) -> Rows:
        return Rows.of(events.user, events.item, events.rating - less, self.learned["sizes"][1])

    def by_item(self, events: RatingEvents, less: np.ndarray | float = 0.0) -> Rows:
        return Rows.of(events.item, events.user, events.rating - less, self.learned["sizes"][2])

    @property
    def unit(self) -> float:
        """Gradient descent's defaults suit scales up to 10. A wider one is learned in fifths."""
        span = self.scale.high - self.scale.low
        return span / 5 if span > 10 else 1.0

    def in_units(self, events: RatingEvents) -> Rows:
        rows = self.by_user(events, self.scale.mean)
        return rows._replace(value=rows.value / np.float32(self.unit))

    def keep_factors(
        self, p: np.ndarray, q: np.ndarray, user_bias: np.ndarray, item_bias: np.ndarray
    ) -> None:
        """Keep what was learned `in_units`, on the log's own scale."""
        root = np.float32(self.unit**0.5)
        self.learned |= {"p": p * root, "q": q * root * self.learned["rated"][:, None]}
        self.learned |= {"user_bias": user_bias * self.unit, "item_bias": item_bias * self.unit}

    def random_factors(self, seed: int, size: int, *sides: int) -> list[np.ndarray]:
        """Normal factors for users (side 1) or items (side 2)."""
        rng, sizes = np.random.default_rng(seed), self.learned["sizes"]
        return [rng.standard_normal((sizes[side], size), np.float32) / 10 for side in sides]

    def lookup(self, name: str, index: np.ndarray) -> np.ndarray:
        """Rows of a learned array, and zeros for new users or items."""
        array = self.learned[name]
        return padded(array, len(array) + 1)[np.minimum(index, len(array))]

    def biased(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.scale.mean + self.lookup("user_bias", user) + self.lookup("item_bias", item)

    def products(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return factors.products(self.learned["p"], self.learned["q"], user, item)
