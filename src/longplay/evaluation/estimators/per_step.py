"""Estimators of the feedback per step. The states stay those that the logger led to.

By hand, with weights 2, 0.5 and 1.5:
ips = 3.5 / 3, snips = 3.5 / 4, dm = 0.6, dr = 0.6 + (2 * 0.5 - 0.5 * 0.5 + 1.5 * 0.5) / 3

>>> unit, half = np.arange(3), np.full(3, 0.5)
>>> steps = WeightedSteps(unit, np.array([1, 0, 1]), np.array([2, 0.5, 1.5]), half, half + 0.1)
>>> [round(f(steps, Resampler(unit)).value, 3) for f in (ips, snips, direct, doubly_robust)]
[1.167, 0.875, 0.6, 1.1]
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from longplay.evaluation.metrics.intervals import Draws, Resampler


@dataclass(frozen=True)
class WeightedSteps:
    """One entry per logged event."""

    unit: np.ndarray  # whose event it is, for resampling
    feedback: np.ndarray
    weight: np.ndarray  # the target policy's chance of the logged item, over the logger's
    #: A reward model's feedback for the logged item, and for the policy's pick.
    modelled: np.ndarray | None = None
    modelled_pick: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> WeightedSteps:
        parts: list[Any] = [None if part is None else part[rows] for part in vars(self).values()]
        return WeightedSteps(*parts)


def ips(steps: WeightedSteps, resampler: Resampler) -> Draws:
    """Feedback per step at the logged states, by reweighting the logged picks."""
    return resampler.ratio(steps.unit, steps.weight * steps.feedback)


def snips(steps: WeightedSteps, resampler: Resampler) -> Draws:
    """The same with weights that sum to 1: a little biased, and far steadier."""
    reason = "The policy makes no logged pick."
    return resampler.ratio(steps.unit, steps.weight * steps.feedback, steps.weight, if_empty=reason)


def direct(steps: WeightedSteps, resampler: Resampler) -> Draws:
    """Feedback per step at the logged states, by the twin's model alone."""
    assert steps.modelled_pick is not None
    return resampler.ratio(steps.unit, steps.modelled_pick)


def doubly_robust(steps: WeightedSteps, resampler: Resampler) -> Draws:
    """The model's estimate, corrected by its reweighted errors."""
    correction = steps.weight * (steps.feedback - steps.modelled)
    return resampler.ratio(steps.unit, steps.modelled_pick + correction)
