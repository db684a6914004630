"""Content-based filtering."""

from functools import cached_property

import numpy as np
from scipy import sparse

from longplay.classic.matrix import Rows
from longplay.classic.similarity import dense_product, unit_rows
from longplay.errors import LongplayError
from longplay.policies.profiles import ProfilePolicy, Profiles


class Content(ProfilePolicy):
    """The items whose features and tags are most like those that the user liked."""

    def learn(self, profiles: Profiles, seed: int) -> None:
        if not self.domain.items.has_labels:
            raise LongplayError("content needs item features or tags. Give --items or --tags.")

    def personal(self, profiles: Profiles) -> np.ndarray:
        tastes = unit_rows(profiles.mean_feedback(self.feedback.reward) @ self._vectors)
        return dense_product(Rows.from_sparse(tastes), self._by_label, self.domain.n_items)

    @cached_property
    def _vectors(self) -> sparse.csr_array:
        return self.domain.items.matrix(self.domain.n_items)

    @cached_property
    def _by_label(self) -> Rows:
        return Rows.from_sparse(self._vectors.T)
