"""A sequential doubly robust estimate, with the twin as its control variate.

Jiang and Li (2016) correct a model's return by its errors at the logged steps, each weighted by the
product of the importance ratios so far. Among hundreds of items that product is 0 after a step or
two. Here a step has only its own ratio, self-normalised, as if the policy met the logged states.
"""

import numpy as np
from scipy.special import expit

from longplay.evaluation.estimators.target_policy import LoggedData, TargetPolicy
from longplay.evaluation.estimators.twin_predictions import TwinPredictions
from longplay.evaluation.estimators.twin_rollouts import OWN_ERROR, Played
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.mdp.fit import HeldOut

_MOST_ROWS, _CELLS = 100_000, 5e7
#: What holds at logged states holds only roughly at a policy's own. This is the relative standard
#: error of the twin's gain over the logging policy, and of its correction, each as a logarithm.
_STRETCH = 0.25
_RAREST = 1 / 3  # of a uniform draw's chance: no estimated propensity counts as less


class SequentialDR:
    """An episode's feedback: the twin's estimate, corrected by its errors on held-out picks."""

    def __init__(self, data: LoggedData, logged_return: Draws) -> None:
        """`data.held` are the events to correct by."""
        domain, held, twin, seed = data
        assert twin
        logged, histories = held.trajectories, held.trajectories.histories
        known = HeldOut(logged, held.events[histories.item[held.events] < domain.n_items])
        most = int(np.clip(_CELLS / domain.n_items, 1000, _MOST_ROWS))
        self.events = events = logged.steps(known.sample(most, seed).events).events
        self.histories, self.logged_return = histories, logged_return
        if not len(events):
            return
        items, predictions = histories.item[events], TwinPredictions(twin, held, events)
        looks = 1.0 if logged.exposure is None else logged.exposure[events]
        # Errors are relative, so feedback is counted from its least value if that is negative.
        floor = min(float(twin.levels.feedback.min()), 0.0)
        self.step_floor = floor * sum(domain.rules.slate)
        self.seen = histories.feedback[events] - floor * looks
        self.foreseen = (predictions.feedback(items) - floor) * looks
        self.propensity = logged.propensities_of(events)
        if self.propensity is None:
            self.propensity = predictions.chances(items).clip(_RAREST / domain.n_items)
        self.unit = histories.row[events]
        if len(np.unique(self.unit)) < 10:
            self.unit = histories.episode[events]
        self.resampler = Resampler(self.unit, seed)
        self.level = self.resampler.ratio(self.unit, self.seen, self.foreseen)
        self.stretch = _STRETCH * np.random.default_rng([seed, 4]).standard_normal((2, 1000))

    def estimate(self, target: TargetPolicy, played: Played) -> Draws:
        if not len(self.events) or self.level.reason or self.level.value <= 0:
            return Draws(reason="No held-out recommendation has feedback to test the twin on.")
        weight = self._matches(target, max(round(played.distinct), 1)) / self.propensity
        correction = self._correction(weight, played.luck)
        simulated, floor = played.returns[0], self.step_floor * played.steps
        size = min(len(simulated.replicates), len(correction.replicates))
        # The twin's lengths count as far as its chances of leaving beat a constant one. With
        # candidates they count in full, since an episode also ends when its list is used up.
        doubt = 0.0 if target.selector.candidate_lists else expit(-played.leaving_evidence)
        scale = (played.logged_steps / played.steps) ** doubt
        value, replicates = (
            ((returns - floor) * factor + floor) * scale
            for returns, factor in (
                (simulated.value, correction.value),
                (simulated.replicates[:size], correction.replicates[:size]),
            )
        )
        replicates *= self.level.value ** self.stretch[0, :size]
        if value > 0 and self.logged_return.value > 0:
            replicates *= (value / self.logged_return.value) ** self.stretch[1, :size]
        return Draws(float(value), replicates, simulated.bounds)

    def _matches(self, target: TargetPolicy, depth: int) -> np.ndarray:
        """Whether each logged item is among the policy's best `depth` there.

        In an episode a policy goes down its list. Its first pick alone would match few rows, and
        would stand for none of the later steps.
        """
        histories, selector, found = self.histories, target.selector, np.zeros(len(self.events))
        for at, scores, choices in selector.along(
            target.policy, target.seen, histories, self.events
        ):
            lists = choices.at(selector.top(scores, choices, depth, histories.first_of_slate(at)))
            found[np.searchsorted(self.events, at)] = (lists == histories.item[at, None]).any(1)
        return found

    def _correction(self, weight: np.ndarray, luck: np.ndarray) -> Draws:
        """Seen over foreseen feedback: on all rows, moved towards that on the policy's own."""
        level, foreseen = self.level, weight * self.foreseen
        own = self.resampler.ratio(self.unit, weight * self.seen, foreseen)
        share, errors = 0.0, np.zeros(len(level.replicates))
        if not own.reason:
            errors = np.nan_to_num(own.replicates - own.value)
            # A few matches may all be alike by chance, which resampling them cannot show.
            residuals = self.seen - level.value * self.foreseen
            least = residuals.var() * (weight @ weight) / foreseen.sum() ** 2
            noise = max(errors.var(), least) / level.value**2
            share = weight_of_evidence(own.value / level.value - 1, noise)
        value = level.value + share * (own.value - level.value) if share else level.value
        replicates = value + (1 - share) * (level.replicates - level.value) + share * errors
        unmeasured = (1 - share) * OWN_ERROR * np.resize(luck, len(replicates))
        return Draws(value, replicates * np.exp(unmeasured))


def weight_of_evidence(error: float, noise: float) -> float:
    """How far to correct the twin by a relative `error` that was measured with the variance `noise`.

    The two estimates are weighed by the inverses of their mean squared errors. The twin's is what
    the error has beyond two standard errors, and at least the prior's. By hand:

    >>> [round(weight_of_evidence(error, noise=0.01), 2) for error in (0.0, 0.2, 0.5)]
    [0.5, 0.5, 0.95]
    """
    bias = max(error**2 - 4 * noise, OWN_ERROR**2)
    return bias / (bias + noise)
