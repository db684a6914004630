"""Off-policy estimates of the feedback per step, at the logged states.

A weight is the target policy's chance of the logged item over the logger's. These say nothing about
sessions: the states stay those that the logger led to.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import BaseModel

from longplay.evaluation.metrics.intervals import Draws, Estimate, Resampler

LEAST_SAMPLE = 8  # effective events
MOST_UNSUPPORTED = 0.05
_MOST_POSITIONS = 20  # that get estimates of their own


class Support(BaseModel):
    """How well a log can speak for a policy."""

    effective_sample_size: float
    #: The share of the policy's picks that the logger would not have made.
    unsupported_share: float
    estimated_propensities: bool
    #: Each position's own estimates, counting from 1, where the log has positions.
    positions: dict[int, dict[str, Estimate]] = {}


@dataclass(frozen=True)
class WeightedSteps:
    """One entry per logged event."""

    unit: np.ndarray  # whose event it is, for resampling
    feedback: np.ndarray
    weight: np.ndarray
    #: A model's feedback for the logged item, and for the policy's pick.
    modelled: np.ndarray | None = None
    modelled_pick: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> WeightedSteps:
        parts: list[Any] = [None if part is None else part[rows] for part in vars(self).values()]
        return WeightedSteps(*parts)


def per_step_estimates(steps: WeightedSteps, resampler: Resampler) -> dict[str, Draws]:
    """`ips` and `snips`, and with a model `dm` and `dr`. By hand, with weights 2, 0.5 and 1.5:

    ips = 3.5 / 3, snips = 3.5 / 4, dm = 0.6, dr = 0.6 + (2 * 0.5 - 0.5 * 0.5 + 1.5 * 0.5) / 3

    >>> unit, half = np.arange(3), np.full(3, 0.5)
    >>> steps = WeightedSteps(unit, np.array([1, 0, 1]), np.array([2, 0.5, 1.5]), half, half + 0.1)
    >>> {name: round(d.value, 3) for name, d in per_step_estimates(steps, Resampler(unit)).items()}
    {'ips': 1.167, 'snips': 0.875, 'dm': 0.6, 'dr': 1.1}
    """
    unit, weighted = steps.unit, steps.weight * steps.feedback
    found = {
        "ips": resampler.ratio(unit, weighted),
        "snips": resampler.ratio(
            unit, weighted, steps.weight, if_empty="The policy makes no logged pick."
        ),
    }
    if steps.modelled is not None and steps.modelled_pick is not None:
        correction = steps.weight * (steps.feedback - steps.modelled)
        found["dm"] = resampler.ratio(unit, steps.modelled_pick)
        found["dr"] = resampler.ratio(unit, steps.modelled_pick + correction)
    return found


def supported_estimates(
    steps: WeightedSteps,
    position: np.ndarray | None,
    even: bool,
    resampler: Resampler,
    unlikely: np.ndarray | None = None,
) -> tuple[dict[str, Draws], Support]:
    """The estimates that the data can carry, over all rows and for each position.

    A logger that draws `even`ly from the whole catalogue supports any pick. Where propensities are
    estimated, `unlikely` is how far each pick is one that the logger would hardly make.
    """

    def over(rows: np.ndarray) -> tuple[dict[str, Draws], Support]:
        part = steps[rows]
        if unlikely is not None:
            share, doubt = float(unlikely[rows].mean()), 0.0
        else:
            share, doubt = (0.0, 0.0) if even else missing_weight(part.weight)
        support = Support(
            effective_sample_size=effective_size(part.weight),
            unsupported_share=share,
            estimated_propensities=unlikely is not None,
        )
        return guarded(per_step_estimates(part, resampler), part, support, doubt), support

    found, support = over(np.arange(len(steps.unit)))
    if position is None:
        return found, support
    places = np.unique(position[position >= 0])[:_MOST_POSITIONS].tolist()
    for place in places if len(places) > 1 else []:
        own = over(np.flatnonzero(position == place))[0]
        support.positions[place + 1] = {name: draws.estimate() for name, draws in own.items()}
    return found, support


def draws_evenly(chances: np.ndarray, n_items: int) -> bool:
    """Whether a logger with these chances of its picks draws evenly from the whole catalogue."""
    return bool(np.ptp(chances) < 1e-9 and chances[0] * n_items < 1.01)


def effective_size(weight: np.ndarray) -> float:
    """
    >>> effective_size(np.array([4.0, 0.0, 4.0]))
    2.0
    """
    return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0


def missing_weight(weight: np.ndarray) -> tuple[float, float]:
    """The share of picks with no support, and its standard error.

    Weights average 1 if the logger could have made every pick, and less by the share that it could not.
    """
    return max(1 - float(weight.mean()), 0.0), float(weight.std() / np.sqrt(len(weight)))


def guarded(
    found: dict[str, Draws], steps: WeightedSteps, support: Support, doubt: float
) -> dict[str, Draws]:
    """Withhold what the data cannot carry, and widen the rest by what resampling cannot see.

    `doubt` is the standard error of the unsupported share.
    """
    size, share = support.effective_sample_size, support.unsupported_share
    if share - 1.64 * doubt > MOST_UNSUPPORTED:
        reason = f"The logger would not have made {share:.0%} of the policy's picks."
        return dict.fromkeys(found, Draws(reason=reason))
    if size < LEAST_SAMPLE:
        few = Draws(reason=f"Only {size:.0f} logged events, in effect, match the policy's picks.")
        return dict.fromkeys(found, few) | {name: found[name] for name in found.keys() & {"dm"}}
    # A few matches may all be alike by chance, and unsupported picks may differ from the rest.
    spread = steps.feedback.std() * np.hypot(2 / size, share)
    noise = spread * np.random.default_rng(0).standard_normal(len(found["ips"].replicates))
    return {
        name: replace(draws, replicates=draws.replicates + noise) for name, draws in found.items()
    }
