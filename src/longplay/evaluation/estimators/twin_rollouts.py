"""A policy's return in a twin."""

from dataclasses import replace

import numpy as np
import torch

from longplay.compiled import uniforms
from longplay.evaluation.estimators.target_policy import LoggedData, TargetPolicy
from longplay.evaluation.metrics.intervals import Draws, Resampler, normal_like
from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import State, batches
from longplay.selection.rollout import observe_slate, roll_out
from longplay.twin.fidelity import twin_fit
from longplay.twin.steps import Slates

_EPISODES, _LEAST_EPISODES = 300, 60
_CELLS = 5e7  # episodes times steps times items
_HELD_CELLS = 10  # a played step is held until it is scored, and counts as this many items
_FEW_STAY = 0.01
_SUPPORTED = 0.5  # a pick is, if the logger is this likely to make it against a uniform draw


class TwinRollouts:
    """An episode's feedback, in a simulator that was learned from the log."""

    def __init__(self, data: LoggedData) -> None:
        """All policies meet the same hidden users, and the same random draws."""
        domain, past, twin, seed = data
        assert twin
        histories, rng = past.trajectories.histories, np.random.default_rng([seed, 3])
        length = min(twin.horizon, round(3 * float(twin.inference.simulator.length)))
        most = _EPISODES * max(60 // length, 1)
        cells = length * len(domain.rules.slate) * domain.n_items
        size = int(np.clip(_CELLS / cells, _LEAST_EPISODES, most))
        drawn = np.resize(rng.permutation(_openings(past)), size)
        self.twin, (self.openings, self.rows) = twin, np.unique(drawn, return_inverse=True)
        self.users, self.histories = histories.row[drawn], self._starts(histories)
        self.hidden = twin.users(self.histories).draw(self.rows, rng.integers(2**63, size=size))
        self.keys = rng.integers(2**63, size=size)
        self.logging_states = twin.propensities.start(self.histories)
        self.resampler = Resampler(self.users, seed)
        fit = twin_fit(twin, past)
        error = fit.return_error if fit else 0.0
        self.misjudged = np.exp(error * rng.standard_normal(len(self.resampler.weights)))

    def estimate(self, target: TargetPolicy) -> tuple[list[Draws], float]:
        states, twin = target.policy.start(self._starts(target.seen)), self.twin
        held = _HELD_CELLS * twin.horizon * len(twin.domain.rules.slate)
        played = [
            self._play(target, states, np.arange(batch.start, batch.stop))
            for batch in batches(len(self.rows), max(target.selector.n_items, held))
        ]
        returns = np.concatenate([returns for returns, _ in played], 1)
        unsupported, steps = np.sum([support for _, support in played], 0)
        return [self._draws(part) for part in np.moveaxis(returns, 2, 0)], unsupported / (
            steps or 1
        )

    def _starts(self, histories: Histories) -> Histories:
        """A user with no earlier event is a stranger, even to a model that learned their later ones."""
        starts = histories.before(self.openings).known(self.twin.domain.n_items)
        return replace(starts, user=np.where(starts.lengths > 0, starts.user, -1))

    def _play(
        self, target: TargetPolicy, states: State, batch: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Twin.returns` of these episodes; and how many of their steps are unsupported, of how many."""
        twin, rows, looks = self.twin, self.rows[batch], np.array(self.twin.domain.rules.slate)
        size, k = len(batch), len(looks)
        shape = size, twin.horizon + 1, k
        slates = Slates(torch.zeros(shape, dtype=torch.long), *torch.zeros(2, *shape))
        playing, traces, logging = np.arange(size), twin.fresh(size), self.logging_states[rows]
        lengths, staying, support = np.zeros(size, int), np.ones(size), np.zeros(2)

        def respond(
            episodes: np.ndarray, step: int, items: np.ndarray
        ) -> tuple[np.ndarray, np.ndarray]:
            nonlocal playing, traces, logging
            if len(episodes) < len(playing):
                kept = np.searchsorted(playing, episodes - batch[0])
                playing, traces, logging = playing[kept], traces.at(kept), logging[kept]
            random_draws = uniforms(self.keys[episodes, None], step * k + np.arange(k))
            answer = twin.answer(self.hidden[episodes], traces, items, random_draws)
            for whole, part in zip(slates, answer.slates, strict=True):
                whole[playing, step] = part
            odds = twin.propensities.scores_at(logging, items) * twin.domain.n_items
            unsupported = (1 - odds / _SUPPORTED).clip(0) @ looks / looks.sum()
            support[:] += staying[playing] @ unsupported, staying[playing].sum()
            traces = answer.traces
            logging = observe_slate(twin.propensities, logging, items, answer.feedback)
            lengths[playing] += 1
            staying[playing] *= 1 - answer.hazard
            return answer.feedback, (staying[playing] > _FEW_STAY) & (step + 1 < twin.horizon)

        choices = target.selector.choices(self.histories[rows])
        roll_out(target.policy, target.selector, states[rows], choices, batch, respond, k)
        return twin.returns(self.hidden[batch], slates, lengths), support

    def _draws(self, returns: np.ndarray) -> Draws:
        """Of (1 + draws of the weights, episodes) returns.

        The interval takes in the users, the weights, and the twin's error on held-out returns.
        """
        draws = self.resampler.ratio(self.users, returns[0])
        means, size = returns[1:].mean(1), len(draws.replicates)
        if (
            means > 0
        ).all():  # a return grows as one over the chance of leaving, so errors multiply
            replicates = draws.replicates * np.exp(normal_like(np.log(means), size))
        else:
            replicates = draws.replicates + normal_like(means, size)
        least = 0.0 if self.twin.levels.feedback.min() >= 0 else -np.inf
        return replace(draws, replicates=replicates * self.misjudged, bounds=(least, np.inf))


def _openings(past: HeldOut) -> np.ndarray:
    """Episodes' first picks: those that the twin did not learn from, if there are enough.

    They come with the log's own mix of new and returning users, own choices, context and candidates.
    """
    trajectories, histories = past.trajectories, past.trajectories.histories
    steps = trajectories.steps(np.arange(len(trajectories)))
    firsts = steps.events[steps.starts]
    if histories.list_ids is not None and (histories.list_ids[firsts] >= 0).any():
        firsts = firsts[histories.list_ids[firsts] >= 0]
    unseen = np.intersect1d(firsts, past.events)
    return unseen if len(unseen) >= _LEAST_EPISODES else firsts
