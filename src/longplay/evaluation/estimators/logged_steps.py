"""A policy's feedback per row, estimated on held-out events."""

from dataclasses import replace

import numpy as np

from longplay.evaluation.estimators.names import ESTIMATORS, estimators_of
from longplay.evaluation.estimators.per_step import WeightedSteps
from longplay.evaluation.estimators.support import Support, draws_evenly, supported_estimates
from longplay.evaluation.estimators.target_policy import (
    LoggedData,
    Placements,
    TargetPolicy,
    picks_of,
    places_of,
)
from longplay.evaluation.estimators.twin_predictions import TwinPredictions
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.selection.exploration import Exploration

_MOST_ROWS, _CELLS = 200_000, 1e8
_ONE_ANSWER = "The events that the model holds all have one feedback, so none can be modelled."


class LoggedSteps:
    """The logger's held-out picks, prepared once for all the policies that will be judged."""

    def __init__(self, data: LoggedData) -> None:
        domain, held, twin, seed = data
        self.domain, self.held, self.twin = domain, held, twin
        most = int(np.clip(_CELLS / domain.n_items, 1000, _MOST_ROWS))
        logged = held.trajectories
        self.steps = logged.steps(held.sample(most, seed).events)
        events = self.steps.events
        self.unit = logged.histories.row[events]
        self.resampler = Resampler(self.unit, seed)
        self.modelled = twin and TwinPredictions(twin, held, events)
        self.looks = np.ones(len(events)) if logged.exposure is None else logged.exposure[events]
        self.propensity = logged.propensities_of(events)
        if self.modelled:
            self.of_logged = self.modelled.feedback(logged.histories.item[events])
            if self.propensity is None:
                self.chance = self.modelled.chances(logged.histories.item[events])

    def estimate(self, target: TargetPolicy) -> tuple[dict[str, Draws], Support]:
        logged, events, even = self.held.trajectories, self.steps.events, False
        picks, exploration = picks_of(target, self.held, self.steps), target.selector.exploration
        chosen, size = self._chances(picks, exploration)
        steps = WeightedSteps(self.unit, logged.histories.feedback[events], chosen)
        blind = self.twin and not self.twin.levels.feedback.diff().any() and np.ptp(steps.feedback)
        if self.modelled and not blind:
            own, picked = self.of_logged, self.modelled.feedback_of_picks(picks, exploration)
            steps = replace(steps, modelled=self.looks * own, modelled_pick=self.looks * picked)
        if self.propensity is None:
            assert self.modelled
            propensity = (size * self.chance).clip(1e-7, 1)
            doubted = self.modelled.unlikely(picks, exploration)
        else:
            propensity, doubted = self.propensity, None
            even = draws_evenly(propensity / size, self.domain.n_items)
        steps = replace(steps, weight=chosen / propensity)
        position = None if logged.position is None else logged.position[events]
        found, support = supported_estimates(steps, position, even, self.resampler, doubted)
        if blind:
            found = dict.fromkeys(estimators_of("step"), Draws(reason=_ONE_ANSWER)) | found
        outcomes = () if logged.outcomes is None else logged.outcomes[events].T
        for part, values in zip(self.domain.rules.goal, outcomes, strict=False):
            alone = WeightedSteps(self.unit, values, steps.weight)
            estimates, _ = supported_estimates(alone, None, even, self.resampler, doubted)
            found |= {f"{n}/{part}": d for n, d in estimates.items() if ESTIMATORS[n].by_part}
        return found, support

    def _chances(
        self, picks: Placements, exploration: Exploration
    ) -> tuple[np.ndarray, np.ndarray]:
        """The policy's chance of each logged row, and in how many places that row could count.

        With logged propensities a row counts if the policy puts its item in its position. Estimated
        ones know no positions, and nor may the log. Then a row counts if its item is in the policy's
        slate at all, by how much more or less it would be looked at there.
        """
        place, size = places_of(self.held, self.steps)
        if self.held.trajectories.position is None:
            chosen = (picks.place >= 0) * 1.0
        elif self.propensity is None:
            chosen = (picks.place >= 0) * self.domain.rules.exposure_at(picks.place) / self.looks
        else:
            chosen, size = (picks.place == place) * 1.0, np.ones_like(size)
        return exploration.propensity(chosen, (size * picks.chance).clip(max=1)), size
