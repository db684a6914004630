"""Factorisations. Any user is folded in from their history, against the fixed item factors."""

import numpy as np
from pydantic import Field
from scipy import sparse

from longplay.classic.als import als, least_squares
from longplay.classic.matrix import Rows
from longplay.classic.svd import truncated_svd
from longplay.policies.profiles import ProfileConfig, ProfilePolicy, Profiles


class ALSConfig(ProfileConfig):
    search = {"factors": (4, 64), "reg": (1.0, 300.0)}
    factors: int = Field(16, ge=1, le=512)
    reg: float = Field(30, gt=0, description="The penalty on the factors' squared lengths.")
    epochs: int = Field(10, ge=1)


class ALS(ProfilePolicy):
    """Alternating least squares on the observed feedback alone."""

    Config = ALSConfig
    absent = 0.0

    def values(self, profiles: Profiles) -> sparse.csr_array:
        return self.rated(profiles)

    def learn(self, profiles: Profiles, seed: int) -> None:
        values, config = self.values(profiles), self.config
        sides = Rows.from_sparse(values), Rows.from_sparse(values.T)
        self.learned["items"] = als(
            *sides, config.factors, config.reg, config.epochs, seed, self.absent
        )

    def personal(self, profiles: Profiles) -> np.ndarray:
        items, rows = self.learned["items"], Rows.from_sparse(self.values(profiles))
        return least_squares(rows, items, self.config.reg, self.absent) @ items.T


class ImplicitALSConfig(ALSConfig):
    search = {"factors": (8, 128), "reg": (0.3, 100.0), "confidence": (1.0, 50.0)}
    factors: int = Field(32, ge=1, le=512)
    reg: float = Field(3, gt=0, description="The penalty on the factors' squared lengths.")
    confidence: float = Field(5, gt=0, description="How much more an event counts than none.")


class ImplicitALS(ALS):
    """Implicit ALS (Hu, Koren and Volinsky, 2008): items that a user did not have count too."""

    Config = ImplicitALSConfig

    @property
    def absent(self) -> float:  # type: ignore[override]
        return 1 / self.config.confidence

    def values(self, profiles: Profiles) -> sparse.csr_array:
        return profiles.had()


class SVDConfig(ProfileConfig):
    search = {"factors": (4, 256)}
    factors: int = Field(32, ge=1, le=512)


class SVD(ProfilePolicy):
    """A truncated SVD of the feedback, with zeros for the rest (Cremonesi et al., 2010)."""

    Config = SVDConfig

    def learn(self, profiles: Profiles, seed: int) -> None:
        self.learned["items"] = truncated_svd(self.rated(profiles), self.config.factors, seed)[1]

    def personal(self, profiles: Profiles) -> np.ndarray:
        return self.rated(profiles) @ self.learned["items"].T @ self.learned["items"]
