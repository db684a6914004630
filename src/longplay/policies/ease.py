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
        # A dense product reads all the weights, however few the rows.
        if np.count_nonzero(overlaps) > max(0.1 * overlaps.size, 0.5 * len(weights)):
            scores = overlaps @ weights
        else:
            scores = dense_times(Rows.from_sparse(sparse.csr_array(overlaps)), weights)
        scores[had.row, had.column] -= self.learned["own"][had.column]
        return scores

    def prepare_to_serve(self) -> None:
        """In the users' form, an item costs a row of weights for each of its users.

        So the most popular items' rows are summed now, each into one user of its own.
        """
        if "users" not in self.learned:
            return
        users, weights = self.learned["users"], self.learned["weights"]
        counts = np.diff(users.indptr)
        popular = np.argsort(-counts, kind="stable")[: len(weights) // 2]
        summed = sparse.eye_array(len(counts), dtype=users.dtype, format="csc")[:, popular]
        self.learned["users"] = sparse.hstack([users - summed @ users[popular], summed], "csr")
        sums = dense_times(Rows.from_sparse(users[popular]), weights)
        self.learned["weights"] = np.vstack([weights, sums])
        vars(self).pop("_by_item", None)

    @cached_property
    def _by_item(self) -> Rows:
        return Rows.from_sparse(self.learned["users"])
