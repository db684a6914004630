"""Estimates per step, withheld or widened where the log does not support the policy."""

import zlib
from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from longplay.evaluation.estimators.names import ESTIMATORS, estimators_of
from longplay.evaluation.estimators.per_step import WeightedSteps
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
        found = {
            name: ESTIMATORS[name].method(part, resampler)
            for name in estimators_of("step")
            if part.modelled is not None or not ESTIMATORS[name].needs_twin
        }
        return guarded(found, part, support, doubt), support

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
    enough, spread = size >= LEAST_SAMPLE, float(steps.feedback.std())
    bounds = float(steps.feedback.min()), float(steps.feedback.max())
    # Policies with other picks have other luck, which must not cancel in their difference.
    picks = steps.weight if steps.modelled_pick is None else steps.weight + steps.modelled_pick
    luck = np.random.default_rng(zlib.crc32(picks.tobytes())).standard_normal

    def checked(draws: Draws, weighted: bool) -> Draws:
        if weighted and not enough:
            return Draws(reason="Too few logged recommendations match the policy's.")
        if weighted and not bounds[0] - 1e-6 <= draws.value <= bounds[1] + 1e-6:
            return Draws(reason=draws.reason or "It fell outside the range of the feedback.")
        # A few matches may all be alike by chance, and unsupported picks may differ from the rest.
        error = spread * np.hypot(2 / max(size, LEAST_SAMPLE), share)
        error = error if weighted else np.hypot(error, _model_error(steps, enough))
        replicates = draws.replicates + error * luck(len(draws.replicates))
        return replace(draws, replicates=replicates, bounds=bounds if weighted else draws.bounds)

    return {name: checked(draws, ESTIMATORS[name].weighted) for name, draws in found.items()}


def _model_error(steps: WeightedSteps, matched: bool) -> float:
    """The reward model's mean error on the policy's picks, or else on all the logged ones."""
    if steps.modelled is None:
        return 0.0
    weights = steps.weight if matched else None
    return float(np.average(steps.feedback - steps.modelled, weights=weights))
