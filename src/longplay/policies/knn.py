"""Nearest neighbours among users or among items."""

from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import sparse

from longplay.classic.matrix import Rows
from longplay.classic.similarity import centred_rows, dense_product, top_products, unit_rows
from longplay.errors import LongplayError
from longplay.policies.profiles import ProfileConfig, ProfilePolicy, Profiles
from longplay.policies.row_sums import SummingPolicy


class KNNConfig(ProfileConfig):
    search = {"k": (10, 1000), "liked_only": [False, True]}
    k: int = Field(100, ge=1, le=5000, description="Neighbours.")
    similarity: Literal["cosine", "pearson"] = Field(
        "cosine", description="Of who had what, or of the feedback about its mean."
    )


class Neighbours(ProfilePolicy):
    Config = KNNConfig

    def directions(self, profiles: Profiles, of_items: bool = False) -> sparse.csr_array:
        """A row for each user, or each item, such that products of rows are similarities."""
        pearson = self.config.similarity == "pearson"
        if pearson and self.feedback.kind in ("click", "none"):
            raise LongplayError("similarity=pearson needs ratings or amounts. Use cosine.")
        values = self.rated(profiles) if pearson else profiles.had()
        values = values.T.tocsr() if of_items else values
        return unit_rows(centred_rows(values) if pearson else values)


class ItemKNN(Neighbours, SummingPolicy):
    """The items most similar to those that the user had."""

    def learn(self, profiles: Profiles, seed: int) -> None:
        items = self.directions(profiles, of_items=True)
        sides = Rows.from_sparse(items), Rows.from_sparse(items.T)
        self.learned["similar"] = top_products(*sides, self.domain.n_items, self.config.k, True)

    def personal(self, profiles: Profiles) -> np.ndarray:
        return dense_product(Rows.from_sparse(profiles.had()), self._similar, self.domain.n_items)

    @cached_property
    def _similar(self) -> Rows:
        return Rows.from_sparse(self.learned["similar"])


class UserKNN(Neighbours):
    """The items of the most similar users."""

    def learn(self, profiles: Profiles, seed: int) -> None:
        self.learned |= {"had": profiles.had(), "directions": self.directions(profiles).T.tocsr()}

    def personal(self, profiles: Profiles) -> np.ndarray:
        (had, directions), own = self._rows, Rows.from_sparse(self.directions(profiles))
        nearest = top_products(own, directions, len(had.offsets) - 1, self.config.k, False)
        return dense_product(Rows.from_sparse(nearest), had, self.domain.n_items)

    @cached_property
    def _rows(self) -> list[Rows]:
        return [Rows.from_sparse(self.learned[name]) for name in ("had", "directions")]
