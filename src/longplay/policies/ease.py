"""EASE."""

import numpy as np
from pydantic import Field

from longplay.classic import ease
from longplay.errors import LongplayError
from longplay.policies.profiles import ProfileConfig, ProfilePolicy, Profiles

MOST_WEIGHTS = 400_000_000  # 1.5 GiB: 20,000 items, or more with fewer users


class EASEConfig(ProfileConfig):
    search = {"reg": (10.0, 3000.0), "liked_only": [False, True]}
    reg: float = Field(200, ge=1e-2, description="The penalty on the weights.")


class EASE(ProfilePolicy):
    """EASE (Steck, 2019): each item predicted from all the others, by ridge regression."""

    Config = EASEConfig

    def learn(self, profiles: Profiles, seed: int) -> None:
        had, (n_users, n_items) = self.had(profiles), profiles.shape
        if (size := min(n_users, n_items) * n_items) > MOST_WEIGHTS:
            raise LongplayError(
                f"ease would hold {size:,} weights, and its limit is {MOST_WEIGHTS:,}. "
                "Drop rare items with --min-events, or use item-knn."
            )
        if n_users >= n_items:
            self.learned["weights"] = ease.item_weights(had, self.config.reg)
        else:
            weights, own = ease.user_weights(had, self.config.reg)
            self.learned |= {"weights": weights, "own": own, "users": had.T.tocsr()}

    def personal(self, profiles: Profiles) -> np.ndarray:
        had, learned = self.had(profiles), self.learned
        left = had @ learned["users"] if "users" in learned else had
        dense = left.nnz > 0.05 * left.shape[0] * left.shape[1]
        scores = (left.toarray() if dense else left) @ learned["weights"]
        if "own" in learned:
            entries = had.tocoo()
            scores[entries.row, entries.col] -= learned["own"][entries.col]
        return scores
