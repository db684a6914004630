"""EASE."""

from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from longplay.classic import ease
from longplay.classic.matrix import Rows
from longplay.classic.similarity import dense_product, dense_times
from longplay.errors import LongplayError
from longplay.policies.profiles import ProfileConfig, Profiles
from longplay.policies.row_sums import SummingPolicy

MOST_WEIGHTS = 400_000_000  # 1.5 GiB: 20,000 items, or more with fewer users


class EASEConfig(ProfileConfig):
    search = {"reg": (10.0, 3000.0), "liked_only": [False, True]}
    reg: float = Field(200, ge=1e-2, description="The penalty on the weights.")


class EASE(SummingPolicy):
    """EASE (Steck, 2019): each item predicted from all the others, by ridge regression."""

    Config = EASEConfig

    def learn(self, profiles: Profiles, seed: int) -> None:
        had, (n_users, n_items) = profiles.had(), profiles.counts.shape
        if (size := min(n_users, n_items) * n_items) > MOST_WEIGHTS:
            raise LongplayError(
                f"ease would hold {size:,} weights, and its limit is {MOST_WEIGHTS:,}. "
                "Drop rare items with --min-events, or use item-knn."
            )
        # The users' form is smaller, and the items' form is quicker to score with.
        if n_items <= 2 * n_users and n_items**2 <= MOST_WEIGHTS:
            self.learned["weights"] = ease.item_weights(had, self.config.reg)
        else:
            weights, own = ease.user_weights(had, self.config.reg)
            self.learned |= {"weights": weights, "own": own, "users": had.T.tocsr()}

    def personal(self, profiles: Profiles) -> np.ndarray:
        had, weights = Rows.from_sparse(profiles.had()), self.learned["weights"]
        if "users" not in self.learned:
            return dense_times(had, weights)
        overlaps = dense_product(had, self._by_item, len(weights))
        if np.count_nonzero(overlaps) > 0.1 * overlaps.size:
            scores = overlaps @ weights
        else:
            scores = dense_times(Rows.from_sparse(sparse.csr_array(overlaps)), weights)
        scores[had.row, had.column] -= self.learned["own"][had.column]
        return scores

    @cached_property
    def _by_item(self) -> Rows:
        return Rows.from_sparse(self.learned["users"])
