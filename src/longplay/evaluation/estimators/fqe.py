"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), with Q linear in fixed features."""

from dataclasses import dataclass

import numpy as np

from longplay.evaluation.estimators.target_policy import LoggedData, TargetPolicy, picks_of
from longplay.evaluation.estimators.twin_predictions import TwinPredictions
from longplay.evaluation.metrics.intervals import Draws, normal_like
from longplay.mdp.fit import HeldOut

_MOST_ROWS, _CELLS = 40_000, 5e7
_GROUPS, _REPLICATES = 20, 40
_RIDGES = (1e-4, 0.03, 0.1, 0.3, 1.0)  # for each row; the least is that on a state's features


class FittedQ:
    """An episode's feedback, by fitted Q evaluation on the log."""

    def __init__(self, data: LoggedData) -> None:
        assert data.twin
        self.held, self.horizon, n_items = data.held, data.twin.horizon, data.domain.n_items
        past, most = data.held.trajectories, int(np.clip(_CELLS / n_items, 2000, _MOST_ROWS))
        known = HeldOut(past, np.flatnonzero(past.histories.item < n_items))
        self.steps = past.steps(known.sample(most, data.seed).events[: 2 * most])
        self.firsts = np.flatnonzero(self.steps.leads)
        self.twin = TwinPredictions(data.twin, data.held, self.steps.events)
        self.logged = self._features(past.histories.item[self.steps.events])

    def estimate(self, target: TargetPolicy) -> tuple[list[Draws], None]:
        past, events = self.held.trajectories, self.steps.events
        starts, first = self.steps.starts[self.firsts], events[self.firsts]
        goes_on = np.append(~starts[1:], False)
        data = Transitions(
            self.logged,
            self._features(picks_of(target, self.held, self.steps).item),
            np.add.reduceat(past.histories.feedback[events], self.firsts),
            past.ending[first],
            np.where(goes_on, np.arange(1, len(first) + 1), -1),
            starts,
            past.histories.episode[first],
        )
        return [fitted_q(data, self.horizon)], None

    def _features(self, items: np.ndarray) -> np.ndarray:
        """Of each slate: its state, and its items', summed by how much each is looked at."""
        states, own = self.twin.features(items)
        if (exposure := self.held.trajectories.exposure) is not None:
            own *= exposure[self.steps.events, None]
        if len(self.firsts) < len(own):
            own = np.add.reduceat(own, self.firsts)
        return np.hstack([states[self.firsts], own])


@dataclass(frozen=True)
class Transitions:
    logged: np.ndarray  # (N, F) features of each state with its logged item
    picked: np.ndarray  # (N, F) the same with the policy's pick
    feedback: np.ndarray
    terminated: np.ndarray
    #: Each event's row in these arrays of the next one in its episode, or -1.
    following: np.ndarray
    starts: np.ndarray
    episode: np.ndarray


def fitted_q(data: Transitions, horizon: int, n_replicates: int = 1000) -> Draws:
    """The undiscounted return of `horizon` steps, from the logged first states.

    Each sweep regresses feedback + Q(next state, the policy's pick) on the logged pairs. With fixed
    features a sweep is one small matrix product, so the bootstrap can repeat the whole fit.
    """
    mean, spread = data.logged.mean(0), data.logged.std(0).clip(1e-3)
    logged, picked = (
        np.column_stack([(x - mean) / spread, np.ones(len(x), x.dtype)])
        for x in (data.logged, data.picked)
    )
    usable = data.terminated | (data.following >= 0)  # after a truncation no state is known
    following = picked[data.following] * (data.following >= 0)[:, None]
    group, sums = np.unique(data.episode, return_inverse=True)[1] % _GROUPS, []
    for members in (group == index for index in range(_GROUPS)):
        rows = members & usable
        x, first = logged[rows], picked[members & data.starts]
        sums.append((x.T @ x, x.T @ following[rows], x.T @ data.feedback[rows], first.sum(0)))
    parts = [np.array(part, float) for part in zip(*sums, strict=True)]
    if not parts[3][:, -1].sum() or not usable.any():
        return Draws(reason="No logged episode can be followed from its start.")
    bounds = horizon * min(data.feedback.min(), 0), horizon * max(data.feedback.max(), 0)

    of_item = (logged != picked).any(0)
    ridges = [np.where(of_item, ridge, _RIDGES[0]) * usable.sum() for ridge in _RIDGES]
    ridges = [np.diag(np.append(ridge[:-1], 0) + 1e-6) for ridge in ridges]

    def fit(weights: np.ndarray, ridge: np.ndarray) -> tuple[np.ndarray, float]:
        gram, onward, gain, first = (np.tensordot(weights, part, 1) for part in parts)
        step = np.linalg.solve(gram + ridge, np.column_stack([onward, gain]))
        q = np.zeros(len(gram))
        for _ in range(horizon):
            q = (step[:, :-1] @ q + step[:, -1]).clip(-1e12, 1e12)
        return q, first @ q / max(first[-1], 1)

    every = np.ones(_GROUPS)
    pilot = fit(every, ridges[-2])[0]
    ridge = ridges[most_shrinkage(parts[0], parts[1] @ pilot + parts[2], ridges)]
    estimate = fit(every, ridge)[1]
    if not bounds[0] - 1e-6 <= estimate <= bounds[1] + 1e-6:
        return Draws(reason="FQE diverged: the policy's picks lie too far from the logged ones.")
    rng = np.random.default_rng(0)
    resampled = np.clip(
        [fit(rng.dirichlet(every) * _GROUPS, ridge)[1] for _ in range(_REPLICATES)], *bounds
    )
    return Draws(float(estimate), estimate + normal_like(resampled, n_replicates), bounds)


def most_shrinkage(grams: np.ndarray, moments: np.ndarray, ridges: list[np.ndarray]) -> int:
    """The last of `ridges` that predicts a group left out within a standard error of the best.

    Sweeps compound any error in an item's worth, and a greedy policy seeks those errors out.
    `grams` and `moments` are each group's X'X and X'y.

    >>> grams, ridges = np.ones((4, 1, 1)), [np.zeros((1, 1)), np.full((1, 1), 9.0)]
    >>> most_shrinkage(grams, np.array([[5.0], [4.0], [6.0], [5.0]]), ridges)
    0
    >>> most_shrinkage(grams, np.array([[5.0], [-4.0], [6.0], [-5.0]]), ridges)
    1
    """
    others = grams.sum(0) - grams, (moments.sum(0) - moments)[..., None]
    fits = np.array([np.linalg.solve(others[0] + ridge, others[1]) for ridge in ridges])
    errors = (fits * (grams @ fits - 2 * moments[..., None])).sum((2, 3))  # less y'y
    excess = errors - errors[errors.sum(1).argmin()]
    return int(np.flatnonzero(excess.mean(1) <= excess.std(1) / len(grams) ** 0.5)[-1])
