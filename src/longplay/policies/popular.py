"""Baselines that ignore the user."""

import numpy as np

from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.settings import Settings
from longplay.storage.model_file import Arrays


class FixedScores:
    """The same scores for everyone. A state is only a placeholder per row."""

    Config: type[Settings] = Settings
    reads_attributes = False

    def __init__(self, config: Settings, domain: Domain) -> None:
        self.config, self.values = config, np.zeros(domain.n_items, np.float32)

    def start(self, histories: Histories) -> np.ndarray:
        return np.zeros(len(histories), bool)

    def scores(self, state: np.ndarray) -> np.ndarray:
        return np.tile(self.values, (len(state), 1))

    def scores_at(self, state: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.values[items]

    def observe(self, state: np.ndarray, items: np.ndarray, feedback: np.ndarray) -> np.ndarray:
        return state


class Random(FixedScores):
    """A uniform draw from the items that are allowed."""

    sampled = True


class Popular(FixedScores):
    """The items with the most events."""

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> None:
        weight = train.positive if train.weight is None else train.positive * train.weight
        self.values[:] = np.bincount(train.histories.item, weight, len(self.values))

    def to_arrays(self) -> Arrays:
        return {"counts": self.values}

    def load_arrays(self, arrays: Arrays) -> None:
        self.values[:] = arrays["counts"]
