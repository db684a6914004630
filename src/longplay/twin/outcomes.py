"""Feedback as the simulator models it: whether an item was taken, and if so, how well."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from longplay.mdp.feedback import Feedback
from longplay.twin.steps import Slates


class Outcomes(NamedTuple):
    """Each outcome lies between 0 and 1, and has a logit of its own.

    Clicks have only a `take`, ratings only a `size`, and watch time has both.
    """

    has_take: bool
    has_size: bool
    #: The tamed feedback at a size of 0 and of 1.
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray, feedback: Feedback) -> Outcomes:
        """
        >>> Outcomes.of(np.array([0.0, 1, 0]), Feedback(kind="click"))
        Outcomes(has_take=True, has_size=False, low=1.0, high=1.0)
        """
        ignored = feedback.ignored(values) & (values == 0)
        has_take = bool(ignored.any() and not ignored.all())
        taken = feedback.tamed(values[~ignored] if has_take else values)
        low, high = float(taken.min()), float(taken.max())
        return cls(has_take, high > low or not has_take, low, high)

    @property
    def width(self) -> int:
        return self.has_take + self.has_size

    def observed(self, slates: Slates) -> tuple[Tensor, Tensor, Tensor]:
        """(steps, places, outcomes): their values, whether each was observed, and its exposure."""
        shown = (slates.exposure > 0).float()
        taken = shown * (slates.feedback != 0) if self.has_take else shown
        size = ((slates.feedback - self.low) / (self.high - self.low or 1)).clamp(0, 1)
        columns = [(taken, shown, slates.exposure)] * self.has_take
        columns += [(size * taken, taken, torch.ones_like(size))] * self.has_size
        values, observed, exposure = (torch.stack(each, 2) for each in zip(*columns, strict=True))
        return values, observed, exposure

    def engagement(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Of (..., outcomes) values or means: the first outcome, and the product of all."""
        return values[..., 0], values[..., 0] * values[..., 1] if self.width > 1 else values[..., 0]

    def feedback(self, values: Tensor) -> Tensor:
        """The tamed feedback that (..., outcomes) values or means stand for."""
        first, product = self.engagement(values)
        return self.low * (first if self.has_take else 1) + (self.high - self.low) * product
