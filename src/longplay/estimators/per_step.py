"""Off-policy estimates of the feedback per step, at the logged states.

A weight is the target policy's chance of the logged item over the logger's. These say nothing about
sessions: the states stay those that the logger led to.
"""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import BaseModel

from longplay.metrics.intervals import Draws, Resampler

LEAST_SAMPLE = 8  # effective events
MOST_UNSUPPORTED = 0.05


class Support(BaseModel):
    """How well a log can speak for a policy."""

    effective_sample_size: float
    #: The share of the policy's picks that the logger would not have made.
    unsupported_share: float
    estimated_propensities: bool


@dataclass(frozen=True)
class Steps:
    """One entry per logged event."""

    unit: np.ndarray  # whose event it is, for resampling
    feedback: np.ndarray
    weight: np.ndarray
    #: A model's feedback for the logged item, and for the policy's pick.
    modelled: np.ndarray | None = None
    modelled_pick: np.ndarray | None = None


def per_step_estimates(steps: Steps, resampler: Resampler) -> dict[str, Draws]:
    """`ips` and `snips`, and with a model `dm` and `dr`. By hand, with weights 2, 0.5 and 1.5:

    ips = 3.5 / 3, snips = 3.5 / 4, dm = 0.6, dr = 0.6 + (2 * 0.5 - 0.5 * 0.5 + 1.5 * 0.5) / 3

    >>> unit, half = np.arange(3), np.full(3, 0.5)
    >>> steps = Steps(unit, np.array([1, 0, 1]), np.array([2, 0.5, 1.5]), half, half + 0.1)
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
    found: dict[str, Draws], steps: Steps, support: Support, doubt: float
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
