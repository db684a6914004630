"""Learn a planner's prices by policy iteration in its simulator.

A price is the derivative of the rest of an episode's return by one input to the user's traces: the
costate of optimal control, or the value gradient of Heess et al. (2015). The simulator gives it by
backpropagation, with far less noise than differences between returns would.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.compiled import working_clock
from longplay.learning.training.optimiser import Optimiser
from longplay.mdp.fit import FitOptions
from longplay.mdp.histories import changes
from longplay.policies.auto.planner import Planner, Prices
from longplay.twin.fit import FittedSimulator
from longplay.twin.inference import Knowledge
from longplay.twin.simulator import STEP
from longplay.twin.steps import Slates, own_choices

ROUNDS = 4
_OPENINGS, _MOST_STEPS, _STEPS_AN_UPDATE = 1000, 16_000, 40
_MOST_PLAYED = 80_000  # steps in a round, all of which are held for the gradient
_SLOTS = 384  # that a rehearsal picks among
_AT_RANDOM = 0.05
_LAMBDA, _OUTLIER = 0.95, 5.0
_FEW_STAY = 0.03
_UPDATES, _BATCH, _LEARNING_RATE = 120, 512, 5e-3


class Episodes(NamedTuple):
    """Each is (episodes, steps, ...). No user leaves: a step counts by the chance of having stayed."""

    state: Tensor
    nudge: Tensor  # the gradient of the return by each of the step's inputs
    reward: Tensor  # expected
    stays: Tensor  # the chance of staying after the step


@dataclass(frozen=True)
class Rehearsal:
    #: Logged episodes: what was known as each began, and its hidden user.
    openings: Knowledge
    hidden: Tensor
    shares: Tensor  # (slots,) of the logged picks
    horizon: int
    gamma: float
    steps: int  # that users stay for, in a round
    most_episodes: int

    @classmethod
    @torch.no_grad()
    def of(cls, twin: FittedSimulator, gamma: float | None) -> Rehearsal:
        """Half of the users are met as strangers. A briefly fitted simulator gets less of it."""
        sample = twin.posterior.sample
        histories, picks = sample.histories, np.flatnonzero(~own_choices(sample.histories))
        firsts = picks[changes(histories.episode[picks])]
        firsts = np.sort(firsts[torch.randperm(len(firsts))[:_OPENINGS].numpy()])
        users = np.where(np.arange(len(histories)) % 2, histories.user, -1)
        found = twin.inference.along(replace(histories, user=users), firsts)
        openings = Knowledge.cat([known for _, known in found])
        # Where few logged episodes end, simulated ones run far longer than the logged ones did.
        played = min(sample.horizon, -np.log(_FEW_STAY) / float(twin.posterior.guess.leaving))
        return cls(
            openings,
            twin.hidden[histories.episode[firsts]] + openings.context,
            twin.posterior.shown.shares,
            sample.horizon,
            gamma or 1 - 1 / (sample.horizon + 1),
            min(_STEPS_AN_UPDATE * twin.fit.updates, _MOST_STEPS),
            int(_MOST_PLAYED / played / max(len(twin.inference.domain.rules.slate) / 10, 1)),
        )

    def run(self, planner: Planner, options: FitOptions) -> bool:
        """Learn `planner`'s prices, as far as the budget allows. True if Ctrl-C ended it."""
        optimiser = Optimiser(planner.prices, _LEARNING_RATE, 0.1)
        length = float(planner.simulator.length)
        deadline = working_clock() + (options.budget or np.inf)
        try:
            for _ in range(ROUNDS):
                began, narrow = working_clock(), self._narrowed(planner)
                episodes = self._play(
                    narrow, max(min(int(self.steps / length), self.most_episodes), 32)
                )
                length = self._learn(planner.prices, episodes, optimiser)
                if 2 * working_clock() - began > deadline:
                    break
        except KeyboardInterrupt:
            if not options.interruptible:
                raise
            return True
        return False

    def _narrowed(self, planner: Planner) -> Planner:
        size = min(_SLOTS, len(self.shares) - 1)
        slots = F.pad(1 + torch.multinomial(self.shares[1:].sqrt(), size), (1, 0))
        simulator = planner.simulator.among(slots)
        return replace(planner, inference=replace(planner.inference, simulator=simulator))

    def _play(self, planner: Planner, size: int) -> Episodes:
        simulator, rules = planner.simulator, planner.inference.domain.rules
        drawn = torch.randint(len(self.hidden), (size,))
        known, hidden = self.openings.at(drawn), self.hidden[drawn]
        shown, exposure = torch.zeros(size, len(simulator.bias)), torch.tensor(rules.slate) + 1e-6
        shown[:, 0], exposure = 1, exposure.expand(size, -1)
        traces, staying, played = known.traces, torch.ones(size), list[tuple[Tensor, ...]]()
        while len(played) < self.horizon and staying.mean() > _FEW_STAY:
            with torch.no_grad():
                now, later, state = planner.values(known)
                slot = _picks(now + later, shown, exposure.shape[1])
                shown.scatter_add_(1, slot, torch.full_like(exposure, rules.repeats != "allowed"))
            means = simulator.means(traces, hidden, slot, exposure)
            # The draw counts in full, and gradients pass through its mean.
            values = simulator.draw(means.detach(), torch.rand_like(means))
            slates = Slates(slot, exposure, simulator.outcomes.feedback(values))
            nudge = torch.zeros(size, simulator.n_inputs, requires_grad=True)
            traces = simulator.after(traces, slates, values + means - means.detach(), nudge)
            # The planner works out for itself what an input does to leaving at once.
            stays = (nudge @ simulator.leaving_slopes - simulator.leaving_logits(traces)).sigmoid()
            known, staying = planner.inference.after(known, slates), staying * stays.detach()
            played.append((state, nudge, planner.reward(means).sum(1), stays))
        states, nudges, *rest = zip(*played, strict=True)
        reward, stays = (torch.stack(each, 1) for each in rest)
        total = (_reach(self.gamma * stays) * reward).sum()
        gradient = torch.stack(torch.autograd.grad(total, nudges, materialize_grads=True), 1)
        return Episodes(torch.stack(states, 1), gradient, reward.detach(), stays.detach())

    def _learn(self, prices: Prices, episodes: Episodes, optimiser: Optimiser) -> float:
        """Fit the prices to these episodes, and give their mean length."""
        reach, first = _reach(episodes.stays), not prices.unit.any()
        drawn = torch.multinomial(reach.flatten(), _UPDATES * _BATCH, replacement=True)
        with torch.no_grad():
            targets = episodes.nudge / _reach(self.gamma * episodes.stays)[..., None].clamp(
                min=1e-12
            )
            expected = None if first else prices(episodes.state)[..., STEP]
            targets[..., STEP] = _onward(episodes.reward, episodes.stays, self.gamma, expected)
            state, targets = (part.flatten(0, 1)[drawn] for part in (episodes.state, targets))
            if first:
                prices.centre.copy_(state.mean(0))
                prices.spread.copy_(state.std(0) + 1e-3)
                prices.unit.copy_(targets.abs().mean(0) + 1e-9)
        for inputs, target in zip(state.split(_BATCH), targets.split(_BATCH), strict=True):
            # A gradient through many steps is now and then huge, and must not decide the fit.
            errors = (prices(inputs) - target) / prices.unit
            F.huber_loss(errors, torch.zeros_like(errors), delta=_OUTLIER).backward()
            optimiser.step()
        return float(reach.sum(1).mean())


def _picks(values: Tensor, shown: Tensor, places: int) -> Tensor:
    """The best slots, or now and then any. Those that were `shown` come last."""
    values = torch.where(torch.rand(len(values), 1) < _AT_RANDOM, torch.rand_like(values), values)
    slot = (values - 1e3 * shown).topk(min(places, shown.shape[1])).indices
    return F.pad(slot, (0, places - slot.shape[1]))


def _reach(stays: Tensor) -> Tensor:
    """
    >>> _reach(torch.tensor([[0.5, 0.5, 0.1]])).tolist()
    [[1.0, 0.5, 0.25]]
    """
    return F.pad(stays.cumprod(1), (1, -1), value=1.0)


def _onward(rewards: Tensor, stays: Tensor, gamma: float, expected: Tensor | None) -> Tensor:
    """The return after each step if the user stays: a lambda-return, given what was `expected`.

    >>> _onward(torch.tensor([[1.0, 2.0, 4.0]]), torch.full((1, 3), 0.5), 1.0, None).tolist()
    [[4.0, 4.0, 0.0]]
    """
    onward = torch.zeros_like(rewards)
    for step in range(rewards.shape[1] - 1, 0, -1):
        later = onward[:, step]
        later = later if expected is None else torch.lerp(expected[:, step], later, _LAMBDA)
        onward[:, step - 1] = gamma * (rewards[:, step] + stays[:, step] * later)
    return onward
