"""The user's latest items again."""

import numpy as np

from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.policies.popular import Popular
from longplay.settings import Settings

_KEPT = 200


class Recent(Popular):
    """The user's latest items again, newest first, and then the popular ones."""

    def __init__(self, config: Settings, domain: Domain) -> None:
        super().__init__(config, domain)
        self.feedback = domain.rules.feedback

    def start(self, histories: Histories) -> np.ndarray:
        """(rows, 200) items, newest first, padded with -1."""
        taken = histories.keep(~self.feedback.ignored(histories.feedback))
        index = taken.offsets[1:, None] - 1 - np.arange(_KEPT)
        return np.append(taken.item, -1)[np.where(index >= taken.offsets[:-1, None], index, -1)]

    def scores(self, state: np.ndarray) -> np.ndarray:
        scores = np.tile(self.values / (self.values.max() + 1), (len(state), 1))
        rows, lags = np.nonzero(state >= 0)
        np.maximum.at(scores, (rows, state[rows, lags]), (_KEPT - lags).astype(np.float32))
        return scores

    def scores_at(self, state: np.ndarray, items: np.ndarray) -> np.ndarray:
        had = items[:, :, None] == state[:, None]
        popular = self.values[items] / (self.values.max() + 1)
        return np.where(had.any(2), _KEPT - had.argmax(2), popular).astype(np.float32)

    def observe(self, state: np.ndarray, items: np.ndarray, feedback: np.ndarray) -> np.ndarray:
        shifted = np.column_stack([items, state[:, :-1]])
        return np.where(self.feedback.ignored(feedback)[:, None], state, shifted)
