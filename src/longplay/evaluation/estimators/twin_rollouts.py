"""A policy's return in a twin."""

from dataclasses import replace

import numpy as np

from longplay.compiled import uniforms
from longplay.evaluation.estimators.target_policy import LoggedData, TargetPolicy
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import batches
from longplay.selection.rollout import roll_out
from longplay.twin.ensemble import MEMBERS

_EPISODES, _CELLS = 300, 5e7  # the latter: episodes times steps times items


class TwinRollouts:
    """An episode's feedback, in user models learned from the log. Pessimistic by design."""

    def __init__(self, data: LoggedData) -> None:
        """All policies meet the same random draws and users, drawn as often as they have episodes."""
        _, past, twin, seed = data
        assert twin
        trajectories, histories = past.trajectories, past.trajectories.histories
        steps = twin.horizon * len(twin.domain.rules.slate)
        most = _EPISODES * max(60 // twin.horizon, 1)
        size = int(np.clip(_CELLS / (steps * twin.domain.n_items), 60, most))
        rng = np.random.default_rng([seed, 3])
        self.openings = _openings(past)
        if self.openings is None:
            drawn = rng.choice(histories.row[histories.starts], size)
            self.users, self.rows = np.unique(drawn, return_inverse=True)
        else:
            self.openings, self.rows = np.unique(
                rng.choice(self.openings, size), return_inverse=True
            )
            self.users = histories.row[self.openings]
        self.twin = twin
        self.keys = rng.integers(2**63, size=size)
        self.member_index = np.arange(size) % MEMBERS
        self.histories = self._starts(trajectories.histories, endless=False)
        self.first = twin.start(self.histories)
        self.resampler = Resampler(self.users[self.rows], seed)

    def _starts(self, histories: Histories, endless: bool) -> Histories:
        """Where the episodes start from. An `endless` policy's own episode goes on."""
        if self.openings is None:
            return histories[self.users].known(self.twin.domain.n_items).with_open(endless)
        return histories.before(self.openings).known(self.twin.domain.n_items)

    def estimate(self, target: TargetPolicy) -> tuple[list[Draws], float]:
        """No user leaves: each step counts by the chance of having stayed, which has less noise."""
        policy, selector, rules = target.policy, target.selector, self.twin.domain.rules
        size, own = len(self.rows), policy.start(self._starts(target.seen, target.endless))
        k, returns = len(rules.slate), np.zeros((size, 1 + len(rules.goal)))
        steps, unsupported, staying = np.zeros(size), np.zeros(size), np.ones(size)
        for batch in batches(size, selector.n_items):
            playing = np.arange(batch.start, batch.stop)
            state = [part[self.rows[batch]] for part in self.first]

            def respond(
                episodes: np.ndarray, step: int, items: np.ndarray
            ) -> tuple[np.ndarray, np.ndarray]:
                nonlocal playing, state
                if len(episodes) < len(playing):
                    rows = np.searchsorted(playing, episodes)
                    playing, state = episodes, [part[rows] for part in state]
                random_draws = uniforms(self.keys[episodes, None], step * k + np.arange(k))
                answer = self.twin.answer(
                    [part.states for part in state],
                    items,
                    self.member_index[episodes],
                    random_draws,
                )
                state = self.twin.observe(state, items, answer.feedback)
                returns[episodes] += staying[episodes, None] * answer.expected
                steps[episodes] += staying[episodes]
                unsupported[episodes] += staying[episodes] * answer.unsupported
                staying[episodes] *= 1 - answer.hazard
                return answer.feedback, (staying[episodes] > 0.01) & (step + 1 < self.twin.horizon)

            choices = selector.choices(self.histories[self.rows[batch]])
            roll_out(policy, selector, own[self.rows[batch]], choices, playing, respond, k)
        return [self._draws(part) for part in returns.T], unsupported.sum() / max(steps.sum(), 1)

    def _draws(self, returns: np.ndarray) -> Draws:
        """Resampled users, and the spread among the members."""
        draws = self.resampler.ratio(self.users[self.rows], returns)
        by_member = np.bincount(self.member_index, returns) / np.bincount(self.member_index)
        t = np.random.default_rng(int(self.keys[0])).standard_t(2 * MEMBERS, len(draws.replicates))
        spread = t * by_member.std(ddof=1) / np.sqrt(MEMBERS)
        least = 0.0 if self.twin.members[0].values.min() >= 0 else -np.inf
        return replace(draws, replicates=draws.replicates + spread, bounds=(least, np.inf))


def _openings(past: HeldOut) -> np.ndarray | None:
    """Episodes' first picks, where what comes with one matters: own choices, context, candidates.

    Those that the twin did not learn from, if there are enough.
    """
    trajectories, histories = past.trajectories, past.trajectories.histories
    if trajectories.own is None and histories.contexts is None and histories.list_ids is None:
        return None
    steps = trajectories.steps(np.arange(len(trajectories)))
    firsts = steps.events[steps.starts]
    if histories.list_ids is not None and (histories.list_ids[firsts] >= 0).any():
        firsts = firsts[histories.list_ids[firsts] >= 0]
    unseen = np.intersect1d(firsts, past.events)
    return unseen if len(unseen) >= _EPISODES else firsts
