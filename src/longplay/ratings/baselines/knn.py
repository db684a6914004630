"""User-based nearest neighbours: plain, about each user's mean, or about the baseline."""

import numpy as np
from pydantic import Field

from longplay.classic.neighbours import neighbour_means
from longplay.ratings.baselines.baseline import Baseline
from longplay.ratings.baselines.online import BiasConfig, learned_biases
from longplay.ratings.events import RatingEvents
from longplay.settings import Settings


class KNNConfig(Settings):
    search = {"k": (5, 300)}
    k: int = Field(40, ge=1, le=10_000, description="Neighbours.")


class KNNBasic(Baseline):
    """The mean rating of the most similar users who rated the item."""

    Config: type[Settings] = KNNConfig

    def centre(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """What neighbours' ratings are measured from, and what is predicted without any."""
        return np.full(len(user), self.scale.mean)

    def estimate(self, events: RatingEvents, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        users, items = self.by_user(events), self.by_item(events)
        residuals = items.value - self.centre(items.column, items.row)
        shift = neighbour_means(users, items, residuals, user, item, self.config.k)
        return self.centre(user, item) + np.nan_to_num(shift)


class KNNMeans(KNNBasic):
    """Nearest neighbours, measured from each user's own mean."""

    def learn(self, events: RatingEvents, seed: int) -> None:
        self.learned["user_mean"] = self.by_user(events).means()

    def centre(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.learned["user_mean"][user]


class KNNBaselineConfig(KNNConfig, BiasConfig):
    pass


class KNNBaseline(KNNBasic):
    """Nearest neighbours, measured from the user and item biases."""

    Config = KNNBaselineConfig

    def learn(self, events: RatingEvents, seed: int) -> None:
        self.learned |= learned_biases(events, self.scale.mean, self.config)

    def centre(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.biased(user, item)

    fallback = centre
