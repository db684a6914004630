"""The baselines that are fitted once and cannot take in new ratings. Defaults are Surprise's."""

import numpy as np
from pydantic import Field

from longplay.classic import factors
from longplay.classic.co_clustering import co_cluster
from longplay.classic.slope_one import mean_deviations
from longplay.errors import LongplayError
from longplay.ratings.baselines.baseline import Baseline
from longplay.ratings.events import RatingData, RatingEvents
from longplay.settings import Settings


class Normal(Baseline):
    """A random rating, from a normal distribution fitted to the training ratings."""

    def learn(self, events: RatingEvents, seed: int) -> None:
        self.learned["seed"] = np.array([seed])

    def predict(self, data: RatingData, pairs: RatingEvents, stream: bool) -> np.ndarray:
        rng = np.random.default_rng(self.learned["seed"])
        return rng.normal(self.scale.mean, self.scale.spread, len(pairs))


class SlopeOneConfig(Settings):
    whole_ratings: bool = Field(
        True, description="Drop ratings' fractions in the deviations, as Surprise does."
    )


class SlopeOne(Baseline):
    """The user's mean, plus how far this item is usually rated above the user's other items."""

    Config = SlopeOneConfig

    def estimate(self, events: RatingEvents, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        fraction = np.modf(events.rating)[0] * self.config.whole_ratings
        users, items = self.by_user(events, fraction), self.by_item(events, fraction)
        return self.by_user(events).means()[user] + mean_deviations(users, items, user, item)


class CoClusteringConfig(Settings):
    search = {"user_clusters": (1, 10), "item_clusters": (1, 10)}
    user_clusters: int = Field(3, ge=1, le=1000)
    item_clusters: int = Field(3, ge=1, le=1000)
    epochs: int = Field(20, ge=0)


class CoClustering(Baseline):
    """User and item means, corrected by the mean of their co-cluster."""

    Config = CoClusteringConfig

    def learn(self, events: RatingEvents, seed: int) -> None:
        users, items, config = self.by_user(events), self.by_item(events), self.config
        sizes = config.user_clusters, config.item_clusters
        found = *co_cluster(users, items, sizes, config.epochs, seed), users.means(), items.means()
        names = "of_user", "of_item", "offsets", "user_mean", "item_mean"
        self.learned |= dict(zip(names, found, strict=True))

    def estimate(self, events: RatingEvents, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        learned = self.learned
        offset = learned["offsets"][learned["of_user"][user], learned["of_item"][item]]
        return learned["user_mean"][user] + learned["item_mean"][item] + offset


class SVDppConfig(Settings):
    search = {"factors": (5, 100), "reg": (0.005, 0.3)}
    factors: int = Field(20, ge=1, le=1024)
    epochs: int = Field(20, ge=0)
    learning_rate: float = Field(0.007, gt=0)
    reg: float = Field(0.02, ge=0)


class SVDpp(Baseline):
    """SVD++: biased factorisation that also reads which items the user rated."""

    Config = SVDppConfig

    def learn(self, events: RatingEvents, seed: int) -> None:
        config, users = self.config, self.in_units(events)
        p, q, y = self.random_factors(seed, config.factors, 1, 2, 2)
        user_bias, item_bias = np.zeros(len(p)), np.zeros(len(q))
        for _ in range(config.epochs):
            factors.svdpp_epoch(
                users, p, q, y, user_bias, item_bias, config.learning_rate, config.reg
            )
        p += [factors.implicit_sum(users, y, user) for user in range(len(p))]
        self.keep_factors(p, q, user_bias, item_bias)

    def estimate(self, events: RatingEvents, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.biased(user, item) + self.products(user, item)

    def fallback(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.biased(user, item)


class NMFConfig(Settings):
    search = {"factors": (5, 60), "reg": (0.02, 0.3)}
    factors: int = Field(15, ge=1, le=1024)
    epochs: int = Field(50, ge=0)
    reg: float = Field(0.06, gt=0)


class NMF(Baseline):
    """Non-negative matrix factorisation."""

    Config = NMFConfig

    def learn(self, events: RatingEvents, seed: int) -> None:
        if self.scale.low < 0:
            raise LongplayError("nmf needs ratings of 0 or more. Shift them, or use svd.")
        rng, users = np.random.default_rng(seed), self.by_user(events)
        p, q = (rng.random((n, self.config.factors), np.float32) for n in self.learned["sizes"][1:])
        counts = np.bincount(events.item).clip(1)
        for _ in range(self.config.epochs):
            factors.nmf_epoch(users, p, q, counts, self.config.reg)
        self.learned |= {"p": p, "q": q}

    def estimate(self, events: RatingEvents, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return self.products(user, item)
