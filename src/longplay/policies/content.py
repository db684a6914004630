"""Content-based filtering."""

from functools import cached_property

import numpy as np
from pydantic import Field
from scipy import sparse

from longplay.classic.matrix import Rows
from longplay.classic.similarity import dense_product, unit_rows
from longplay.errors import LongplayError
from longplay.mdp.words import as_matrix
from longplay.policies.profiles import ProfileConfig, ProfilePolicy, Profiles


class ContentConfig(ProfileConfig):
    search = ProfileConfig.search | {"rarity": [0.25, 0.5, 1.0]}
    liked_only: bool = Field(True, description="Learn from, and read, only the liked events.")
    rarity: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Power of a feature's TF-IDF. At 1, a rare one swamps the rest.",
    )


class Content(ProfilePolicy):
    """The items whose features, tags, words and vectors are most like those that the user liked."""

    Config = ContentConfig

    def learn(self, profiles: Profiles, seed: int) -> None:
        if not self.domain.items.is_described:
            raise LongplayError(
                "content needs item features or tags, or text. Give --items or --tags."
            )

    def personal(self, profiles: Profiles) -> np.ndarray:
        rewards = profiles.mean_feedback(self.feedback.reward)
        terms, vectors = rewards @ self._terms, rewards @ self._vectors
        scores = dense_product(Rows.from_sparse(terms), self._by_term, self.domain.n_items)
        if vectors.size:
            scores += vectors @ self._vectors.T
        lengths = np.sqrt((terms * terms).sum(1) + (vectors * vectors).sum(1))
        scores /= np.where(lengths > 0, lengths, 1)[:, None]
        return scores

    @cached_property
    def _terms(self) -> sparse.csr_array:
        """(items, labels and then words). An item's labels have a length of 1, as its words do."""
        info, text, n_items = self.domain.items, self.domain.items.text, self.domain.n_items
        labels = info.matrix(n_items)
        labels.data **= self.config.rarity
        words = as_matrix(text.words, text.weights, n_items, len(text.vocabulary.words))
        return sparse.hstack([unit_rows(labels), words], "csr")

    @cached_property
    def _by_term(self) -> Rows:
        return Rows.from_sparse(self._terms.T)

    @cached_property
    def _vectors(self) -> np.ndarray:
        """A column of them weighs as much as the labels and the words together."""
        info, n_items = self.domain.items, self.domain.n_items
        vectors = info.text.dense(n_items - info.n_cold)
        return vectors.reshape(n_items, len(info.text.dimensions)) * 2**0.5
