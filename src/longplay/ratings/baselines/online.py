"""The baselines that take in each new rating as it comes: biases, SVD and ALS."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from longplay.classic import factors
from longplay.classic.als import add_equations, als, least_squares, solve
from longplay.classic.biases import fit_biases, nudge
from longplay.classic.factors import descend, dot
from longplay.classic.matrix import Rows
from longplay.compiled import kernel
from longplay.ratings.baselines.baseline import Baseline
from longplay.ratings.events import RatingData, RatingEvents, padded
from longplay.settings import Settings
from longplay.storage.model_file import Arrays


class BiasConfig(Settings):
    search = {"user_reg": (1.0, 50.0), "item_reg": (1.0, 50.0)}
    user_reg: float = Field(15, gt=0, description="Ratings' worth of pull of a user's bias to 0.")
    item_reg: float = Field(10, gt=0, description="The same for an item's.")


class _Parameters(NamedTuple):
    """What changes with each new rating. A weight is a count plus its regularisation."""

    user_bias: np.ndarray
    user_weight: np.ndarray
    p: np.ndarray
    item_bias: np.ndarray
    item_weight: np.ndarray
    q: np.ndarray


def learned_biases(
    events: RatingEvents, mean: float, config: BiasConfig, epochs: int = 10
) -> Arrays:
    user_weight = np.bincount(events.user) + config.user_reg
    item_weight = np.bincount(events.item) + config.item_reg
    residual = events.rating - np.float32(mean)
    user, item = fit_biases(events.user, events.item, residual, user_weight, item_weight, epochs)
    return {
        "user_bias": user,
        "item_bias": item,
        "user_weight": user_weight,
        "item_weight": item_weight,
    }


class Bias(Baseline):
    """The mean, plus a bias for the user and one for the item."""

    Config: type[Settings] = BiasConfig
    online = True

    def learn(self, events: RatingEvents, seed: int) -> None:
        self.learned |= learned_biases(events, self.scale.mean, self.config)
        self.learned["p"], self.learned["q"] = self.random_factors(seed, 0, 1, 2)

    def predict(self, data: RatingData, pairs: RatingEvents, stream: bool) -> np.ndarray:
        grown = self._grown(data)
        if stream:
            return self.stream(grown, data, pairs)
        products = factors.products(grown.p, grown.q, pairs.user, pairs.item)
        return self.biased(pairs.user, pairs.item) + products

    def observe(self, data: RatingData, new: RatingEvents) -> None:
        self.stream(grown := self._grown(data), data, new)
        self.learned = self.learned | grown._asdict()

    def stream(self, own: _Parameters, data: RatingData, pairs: RatingEvents) -> np.ndarray:
        rate, reg = (getattr(self.config, name, 0.0) for name in ("learning_rate", "reg"))
        given = pairs.user, pairs.item, pairs.rating - self.scale.mean
        return _descend_along(*given, own, rate / self.unit, reg * self.unit) + self.scale.mean

    def _grown(self, data: RatingData) -> _Parameters:
        """A copy of what is learned, with room for the new users and items."""
        learned, users, items = self.learned, data.n_users, data.n_items
        return _Parameters(
            padded(learned["user_bias"], users),
            padded(learned["user_weight"], users, self.config.user_reg),
            padded(learned["p"], users),
            padded(learned["item_bias"], items),
            padded(learned["item_weight"], items, self.config.item_reg),
            padded(learned["q"], items),
        )


class SVDConfig(BiasConfig):
    search = {"factors": (5, 200), "reg": (0.005, 0.3), "learning_rate": (0.002, 0.02)}
    factors: int = Field(100, ge=1, le=1024)
    epochs: int = Field(20, ge=0)
    learning_rate: float = Field(0.005, gt=0)
    reg: float = Field(0.02, ge=0)


class SVD(Bias):
    """Biased matrix factorisation by stochastic gradient descent."""

    Config = SVDConfig

    def learn(self, events: RatingEvents, seed: int) -> None:
        config, users = self.config, self.in_units(events)
        self.learned |= learned_biases(events, self.scale.mean, config, epochs=0)
        p, q = self.random_factors(seed, config.factors, 1, 2)
        biases = self.learned["user_bias"], self.learned["item_bias"]
        for _ in range(config.epochs):
            factors.svd_epoch(users, p, q, *biases, config.learning_rate, config.reg)
        self.keep_factors(p, q, *biases)


class ALSConfig(BiasConfig):
    search = BiasConfig.search | {"factors": (2, 64), "reg": (3.0, 100.0)}
    factors: int = Field(16, ge=1, le=256)
    epochs: int = Field(10, ge=1)
    reg: float = Field(15, gt=0, description="The penalty on factors, for ratings of spread 1.")


class ALS(Bias):
    """Alternating least squares on what the biases leave."""

    Config = ALSConfig

    def learn(self, events: RatingEvents, seed: int) -> None:
        config = self.config
        self.learned |= learned_biases(events, self.scale.mean, config)
        base = self.biased(events.user, events.item)
        sides = self.by_user(events, base), self.by_item(events, base)
        reg = config.reg * self.scale.spread
        q = als(*sides, config.factors, reg, config.epochs, seed)
        self.learned |= {"p": least_squares(sides[0], q, reg), "q": q}

    def stream(self, own: _Parameters, data: RatingData, pairs: RatingEvents) -> np.ndarray:
        active, slot = np.unique(pairs.user, return_inverse=True)
        past = data.events[np.isin(data.events.user, active)]
        residual = past.rating - self.biased(past.user, past.item)
        earlier = Rows.of(np.searchsorted(active, past.user), past.item, residual, len(active))
        reg = self.config.reg * self.scale.spread
        given = pairs.user, pairs.item, pairs.rating - self.scale.mean
        return _solve_along(*given, own, slot, earlier, reg) + self.scale.mean


@kernel
def _descend_along(
    user: np.ndarray, item: np.ndarray, value: np.ndarray, own: _Parameters, rate: float, reg: float
) -> np.ndarray:
    """Predict each rating, then update its biases exactly and its factors by one step."""
    user_bias, user_weight, p, item_bias, item_weight, q = own
    out = np.empty(len(user))
    for n in range(len(user)):
        u, i = user[n], item[n]
        out[n] = user_bias[u] + item_bias[i] + dot(p[u], q[i])
        nudge(user_bias, user_weight, u, value[n] - out[n])
        nudge(item_bias, item_weight, i, value[n] - out[n])
        descend(p[u], q[i], value[n] - out[n], rate, reg)
    return out


@kernel
def _solve_along(
    user: np.ndarray,
    item: np.ndarray,
    value: np.ndarray,
    own: _Parameters,
    slot: np.ndarray,
    earlier: Rows,
    reg: float,
) -> np.ndarray:
    """Predict each rating, then update its biases and solve for its user's factors again."""
    user_bias, user_weight, p, item_bias, item_weight, q = own
    active, size = len(earlier.offsets) - 1, p.shape[1]
    gram = np.zeros((active, size, size), np.float32)
    right = np.zeros((active, size), np.float32)
    for row in range(active):
        begin, end = earlier.offsets[row], earlier.offsets[row + 1]
        add_equations(gram[row], right[row], q, earlier.column[begin:end], earlier.value[begin:end])
    out = np.empty(len(user))
    for n in range(len(user)):
        u, i = user[n], item[n]
        residual = np.float32(value[n] - user_bias[u] - item_bias[i])
        out[n] = user_bias[u] + item_bias[i] + dot(p[u], q[i])
        nudge(user_bias, user_weight, u, residual)
        nudge(item_bias, item_weight, i, residual)
        add_equations(gram[slot[n]], right[slot[n]], q, item[n : n + 1], np.full(1, residual))
        solve(gram[slot[n]], right[slot[n]], reg, p[u])
    return out
