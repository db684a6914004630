"""A policy's return in a twin."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from longplay.compiled import uniforms
from longplay.evaluation.estimators.target_policy import LoggedData, TargetPolicy
from longplay.evaluation.metrics.intervals import Draws, Resampler, normal_like
from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import State, batches
from longplay.mdp.trajectories import Trajectories
from longplay.selection.rollout import observe_slate, roll_out
from longplay.twin.fidelity import TwinFit, twin_fit
from longplay.twin.steps import Slates

_EPISODES, _LEAST_EPISODES = 300, 60
_CELLS = 5e7  # episodes times steps times items
_HELD_CELLS = 10  # a played step is held until it is scored, and counts as this many items
_FEW_STAY = 0.01
_SUPPORTED = 0.5  # a pick is, if the logger is this likely to make it against a uniform draw
#: Before any evidence, the standard deviation of the twin's relative error for one policy.
OWN_ERROR = 0.1
_BUCKETS = 256  # of items
_MOST_ERROR = np.log(2)  # on held-out episodes, beyond chance
_SET_ASIDE = "The twin is set aside: it foresees {:.2g} times the {} that held-out users had."


class Played(NamedTuple):
    """A policy's episodes in the twin."""

    #: The return, then that of each part of a goal. They take in the twin's error on leaving alone.
    returns: list[Draws]
    unsupported: float
    #: A standard normal for each replicate. Two policies share it as far as they show the same items.
    luck: np.ndarray
    #: The mean episode's steps, and its distinct items.
    steps: float
    distinct: float
    #: The mean logged episode's steps, and `TwinFit.leaving_evidence`.
    logged_steps: float
    leaving_evidence: float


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
        self.fit = twin_fit(twin, past) or TwinFit(feedback_r2=0)
        self.misjudged = rng.standard_normal((2, len(self.resampler.weights)))
        self.lucks = rng.standard_normal((len(self.resampler.weights), _BUCKETS))
        self.logged_steps = _mean_length(past.trajectories)
        self._latest: tuple[TargetPolicy, Played] | None = None

    @property
    def why_set_aside(self) -> str | None:
        """Why no estimate may rest on it. An error in feedback alone can still be corrected."""
        failed = self.fit.leaving_error > _MOST_ERROR
        return _SET_ASIDE.format(self.fit.leaving_ratio, "leavings") if failed else None

    def estimate(self, target: TargetPolicy) -> tuple[list[Draws], float | None]:
        fit, reason = self.fit, self.why_set_aside
        if not reason and fit.return_error > _MOST_ERROR:
            reason = _SET_ASIDE.format(fit.return_ratio, "return")
        if reason:
            return [Draws(reason=reason)] * (1 + len(self.twin.domain.rules.goal)), None
        played, rest = self.play(target), max(fit.return_error**2 - fit.leaving_error**2, 0) ** 0.5
        errors = np.exp(rest * self.misjudged[1] + OWN_ERROR * played.luck)
        returns = [replace(each, replicates=each.replicates * errors) for each in played.returns]
        return returns, played.unsupported

    def play(self, target: TargetPolicy) -> Played:
        """The latest target's episodes are kept, since two estimators read them."""
        if not self._latest or self._latest[0] is not target:
            self._latest = target, self._played(target)
        return self._latest[1]

    def _played(self, target: TargetPolicy) -> Played:
        states, twin = target.policy.start(self._starts(target.seen)), self.twin
        held = _HELD_CELLS * twin.horizon * len(twin.domain.rules.slate)
        played = [
            self._play(target, states, np.arange(batch.start, batch.stop))
            for batch in batches(len(self.rows), max(target.selector.n_items, held))
        ]
        returns = np.concatenate([returns for returns, _ in played], 1)
        counts = np.sum([counts for _, counts in played], 0)
        (unsupported, steps, distinct), shares = counts[:3], counts[3:] - counts[3:].mean()
        steps, size = steps or 1, len(self.rows)
        return Played(
            [self._draws(part) for part in np.moveaxis(returns, 2, 0)],
            unsupported / steps,
            self.lucks @ shares / (np.linalg.norm(shares) or 1),
            steps / size,
            distinct / size,
            self.logged_steps,
            self.fit.leaving_evidence,
        )

    def _starts(self, histories: Histories) -> Histories:
        """A user with no earlier event is a stranger, even to a model that learned their later ones."""
        starts = histories.before(self.openings).known(self.twin.domain.n_items)
        return replace(starts, user=np.where(starts.lengths > 0, starts.user, -1))

    def _play(
        self, target: TargetPolicy, states: State, batch: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Twin.returns` of these episodes, and their counts.

        Those are of unsupported steps, steps, distinct items, and then the picks in each bucket.
        """
        twin, rows, looks = self.twin, self.rows[batch], np.array(self.twin.domain.rules.slate)
        size, k = len(batch), len(looks)
        shape = size, twin.horizon + 1, k
        slates = Slates(torch.zeros(shape, dtype=torch.long), *torch.zeros(2, *shape))
        playing, traces, logging = np.arange(size), twin.fresh(size), self.logging_states[rows]
        lengths, staying, counts = np.zeros(size, int), np.ones(size), np.zeros(3 + _BUCKETS)
        shown = np.zeros((size, target.selector.n_items), bool)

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
            new, stayed = (~shown[playing[:, None], items]).sum(1), staying[playing]
            counts[:3] += stayed @ unsupported, stayed.sum(), stayed @ new
            np.add.at(counts[3:], items % _BUCKETS, stayed[:, None] * looks)
            shown[playing[:, None], items] = True
            traces = answer.traces
            logging = observe_slate(twin.propensities, logging, items, answer.feedback)
            lengths[playing] += 1
            staying[playing] *= 1 - answer.hazard
            return answer.feedback, (staying[playing] > _FEW_STAY) & (step + 1 < twin.horizon)

        choices = target.selector.choices(self.histories[rows])
        roll_out(target.policy, target.selector, states[rows], choices, batch, respond, k)
        return twin.returns(self.hidden[batch], slates, lengths), counts

    def _draws(self, returns: np.ndarray) -> Draws:
        """Of (1 + draws of the weights, episodes) returns.

        The interval takes in the users, the weights, and the twin's error on held-out leavings.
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
        errors = np.exp(self.fit.leaving_error * self.misjudged[0])
        return replace(draws, replicates=replicates * errors, bounds=(least, np.inf))


def _mean_length(trajectories: Trajectories) -> float:
    """All the steps over all the endings, so that no cut episode shortens it."""
    events, leads, _ = trajectories.steps(np.flatnonzero(trajectories.uncensored))
    return float(leads.sum() / max(trajectories.ending[events[leads]].sum(), 1))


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
