"""A policy's return in a twin, and how well the twin knows held-out episodes."""

from dataclasses import replace

import numpy as np
import torch
from pydantic import BaseModel

from longplay.compiled import uniforms
from longplay.estimators.member import Member
from longplay.estimators.twin import MEMBERS, Twin
from longplay.learning.trunk import States
from longplay.mdp.fitting import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Policy, batches
from longplay.mdp.rollout import roll_out
from longplay.mdp.selector import Selector
from longplay.metrics.intervals import Draws, Resampler

_EPISODES, _CELLS = 300, 5e7  # the latter: episodes times steps times items


class TwinFit(BaseModel):
    """The twin on episodes that it did not learn from, under the logged items."""

    #: The share of the feedback's variance that it explains.
    feedback_r2: float
    #: Its chance of leaving, summed, over the leavings that there were: 1 is right.
    leaving_ratio: float | None
    #: The share of the log loss of a constant chance of leaving that it saves.
    leaving_skill: float | None


class TwinTest:
    """The same users and the same random numbers for every policy."""

    def __init__(self, twin: Twin, histories: Histories, seed: int) -> None:
        """Users are drawn as often as they have episodes in `histories`."""
        size = int(
            np.clip(
                _CELLS / (twin.horizon * twin.domain.n_items),
                60,
                _EPISODES * max(60 // twin.horizon, 1),
            )
        )
        rng = np.random.default_rng([seed, 3])
        drawn = rng.choice(histories.row[histories.starts], size)
        self.users, self.rows = np.unique(drawn, return_inverse=True)
        self.twin = twin
        self.keys = rng.integers(2**63, size=size)
        self.voice = np.arange(size) % MEMBERS
        self.histories = histories[self.users].with_open(False).known(twin.domain.n_items)
        self.first = twin.start(self.histories)
        self.resampler = Resampler(self.rows, seed)

    def score(self, policy: Policy, selector: Selector, seen: Histories) -> tuple[Draws, float]:
        """The expected return, and the share of picks that the log does not support.

        No user leaves: each step counts by the chance of having stayed, which has far less noise.
        """
        size, own = len(self.rows), policy.start(seen)
        returns = np.zeros(size)
        steps = np.zeros(size)
        unsupported = np.zeros(size)
        staying = np.ones(size)
        for batch in batches(size, selector.n_items):
            playing = np.arange(batch.start, batch.stop)
            state = [part[self.rows[batch]] for part in self.first]

            def respond(
                episodes: np.ndarray, step: int, items: np.ndarray
            ) -> tuple[np.ndarray, np.ndarray]:
                nonlocal playing, state
                if len(episodes) < len(playing):
                    playing, state = (
                        episodes,
                        [part[np.searchsorted(playing, episodes)] for part in state],
                    )
                luck = uniforms(self.keys[episodes], np.full(len(episodes), step))
                answer = self.twin.answer(
                    [part.states for part in state], items, self.voice[episodes], luck
                )
                state = self.twin.observe(state, items, answer.feedback)
                for total, values in (
                    (returns, answer.expected),
                    (steps, 1),
                    (unsupported, answer.unsupported),
                ):
                    total[episodes] += staying[episodes] * values
                staying[episodes] *= 1 - answer.hazard
                return answer.feedback, (staying[episodes] > 0.01) & (step + 1 < self.twin.horizon)

            barred = selector.barred(self.histories[self.rows[batch]])
            roll_out(policy, selector, own[self.rows[batch]], barred, playing, respond)
        draws = self.resampler.ratio(self.rows, returns)
        by_member = np.bincount(self.voice, returns) / np.bincount(self.voice)
        t = np.random.default_rng(int(self.keys[0])).standard_t(2 * MEMBERS, len(draws.replicates))
        spread = t * by_member.std(ddof=1) / np.sqrt(MEMBERS)
        least = 0.0 if self.twin.members[0].values.min() >= 0 else -np.inf
        draws = replace(draws, replicates=draws.replicates + spread, bounds=(least, np.inf))
        return draws, unsupported.sum() / max(steps.sum(), 1)


def twin_fit(twin: Twin, held: HeldOut) -> TwinFit | None:
    histories, n_items = held.trajectories.histories, twin.domain.n_items
    events = held.sample(int(min(20_000, 3e7 / n_items)), 0).events
    if not len(events := events[histories.item[events] < n_items]):
        return None
    feedback, left = histories.feedback[events], held.trajectories.terminated[events]
    levels = twin.members[0].values.cpu().numpy()
    level = np.abs(feedback[:, None] - levels).argmin(1)

    def predictions(member: Member) -> tuple[np.ndarray, np.ndarray]:
        def read(states: States, items: torch.Tensor) -> tuple[torch.Tensor, ...]:
            logit = member.logit(states, items, member.item_scores(states).softmax(1))
            hazards = [
                member.hazard(states, items, torch.full_like(items, n))
                for n in range(level.max() + 1)
            ]
            return member.expected(logit), torch.stack(hazards, 1)

        expected, hazards = member.gather(histories, events, read)
        return expected, hazards[np.arange(len(events)), level]

    expected, hazard = np.mean([predictions(member) for member in twin.members], 0)

    def log_loss(chance: np.ndarray | float) -> float:
        return -np.log(np.where(left, chance, 1 - np.asarray(chance)).clip(1e-6)).mean()

    varied = left.any() and not left.all()
    return TwinFit(
        feedback_r2=1 - np.mean((feedback - expected) ** 2) / feedback.var()
        if feedback.var()
        else 1,
        leaving_ratio=hazard.sum() / left.sum() if left.any() else None,
        leaving_skill=1 - log_loss(hazard) / log_loss(left.mean()) if varied else None,
    )
