"""What goes into fitting a model, and what comes out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from pydantic import BaseModel, Field

from longplay.mdp.trajectories import Trajectories
from longplay.settings import Settings


class FitOptions(Settings):
    """How to run a fit. None of this belongs in a model's config."""

    seed: int = Field(0, ge=0, lt=2**32)
    device: str = "auto"
    budget: float | None = Field(None, gt=0, description="Seconds.")
    label: str = "training"
    #: Whether Ctrl-C ends the fit with its best weights so far, and not with an exception.
    interruptible: bool = False
    #: A file in which to keep a long fit's progress, and what must match for it to be resumed.
    checkpoint: tuple[Path, str] | None = None


class CurvePoint(BaseModel):
    step: int
    seconds: float
    loss: float
    validation: float | None = None


class Fit(BaseModel):
    """How a fit went."""

    seconds: float = 0.0
    transitions: int = 0
    #: Those of the last fit from scratch.
    updates: int = 0
    interrupted: bool = False
    #: Whether a time budget ended it while it was still learning.
    cut_short: bool = False
    curve: list[CurvePoint] = []


@dataclass(frozen=True)
class HeldOut:
    """Events to judge by, within the trajectories that lead up to them."""

    trajectories: Trajectories
    events: np.ndarray

    def keep(self, mask: np.ndarray) -> HeldOut | None:
        """Within only the marked events of the trajectories, if any of its own is left."""
        events = (mask.cumsum() - 1)[self.events[mask[self.events]]]
        return HeldOut(self.trajectories.keep(mask), events) if len(events) else None

    def sample(self, most: int, seed: int) -> HeldOut:
        """The events of a seeded sample of whole users: about `most`, and at least one user's."""
        rows = self.trajectories.histories.row[self.events]
        counts = np.bincount(rows)
        order = np.random.default_rng(seed).permutation(len(counts))
        chosen = np.zeros(len(counts), bool)
        chosen[order] = np.cumsum(counts[order]) - counts[order] < most
        return HeldOut(self.trajectories, self.events[chosen[rows]])


@runtime_checkable
class Fitted(Protocol):
    """A policy that learns from a log."""

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit | None:
        """Learn from `train`. `valid` may only decide when to stop, or choose among settings."""
