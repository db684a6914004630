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
from longplay.policies.auto.planner import Planner
from longplay.twin.fit import FittedSimulator
from longplay.twin.inference import Knowledge
from longplay.twin.steps import Slates, own_choices

ROUNDS = 4
_OPENINGS, _MOST_STEPS, _STEPS_AN_UPDATE = 1000, 16_000, 40
_SLOTS = 384  # that a rehearsal picks among
_AT_RANDOM = 0.05
_LAMBDA = 0.8
_FEW_STAY = 0.03
_UPDATES, _BATCH, _LEARNING_RATE = 120, 512, 5e-3


class Episodes(NamedTuple):
    """Each is (episodes, steps, ...). No user leaves: a step counts by the chance of having stayed."""

    slates: Slates
    state: Tensor
    surprise: Tensor  # the engagement, less that expected of this user
    hidden: Tensor  # (episodes, dim)


@dataclass(frozen=True)
class Rehearsal:
    #: Logged episodes: what was known as each began, and its hidden user.
    openings: Knowledge
    hidden: Tensor
    shares: Tensor  # (slots,) of the logged picks
    horizon: int
    gamma: float
    steps: int  # in a round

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
        return cls(
            openings,
            twin.hidden[histories.episode[firsts]] + openings.context,
            twin.posterior.shown.shares,
            sample.horizon,
            gamma or 1 - 1 / (sample.horizon + 1),
            min(_STEPS_AN_UPDATE * twin.fit.updates, _MOST_STEPS),
        )

    def run(self, planner: Planner, options: FitOptions) -> bool:
        """Learn `planner`'s prices, as far as the budget allows. True if Ctrl-C ended it."""
        optimiser = Optimiser(planner.prices, _LEARNING_RATE, 0.1)
        length = float(planner.simulator.length)
        deadline = working_clock() + (options.budget or np.inf)
        try:
            for _ in range(ROUNDS):
                began, narrow = working_clock(), self._narrowed(planner)
                episodes = self._play(narrow, max(int(self.steps / length), 32))
                length = self._learn(narrow, episodes, optimiser)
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

    @torch.no_grad()
    def _play(self, planner: Planner, size: int) -> Episodes:
        simulator, rules = planner.simulator, planner.inference.domain.rules
        drawn = torch.randint(len(self.hidden), (size,))
        known, hidden = self.openings.at(drawn), self.hidden[drawn]
        barred, places = torch.zeros(size, len(simulator.bias)), len(rules.slate)
        exposure = torch.tensor(rules.slate).expand(size, -1) + 1e-6
        barred[:, 0], staying, played = 1, torch.ones(size), list[tuple[Tensor, ...]]()
        while len(played) < self.horizon and staying.mean() > _FEW_STAY:
            now, later, state = planner.values(known)
            scores = torch.where(
                torch.rand(size, 1) < _AT_RANDOM, torch.rand_like(now), now + later
            )
            slot = (scores - 1e3 * barred).topk(min(places, barred.shape[1])).indices
            slot = F.pad(slot, (0, places - slot.shape[1]))
            if rules.repeats != "allowed":
                barred.scatter_add_(1, slot, torch.ones_like(exposure))
            means = simulator.means(known.traces, hidden, slot, exposure)
            values = simulator.draw(means, torch.rand_like(means))
            slates = Slates(slot, exposure, simulator.outcomes.feedback(values))
            known = planner.inference.after(known, slates)
            staying = staying * (-simulator.leaving_logits(known.traces)).sigmoid()
            played.append((*slates, state, (values - means)[..., 0].sum(1)))
        parts = [torch.stack(each, 1) for each in zip(*played, strict=True)]
        return Episodes(Slates(*parts[:3]), parts[3], parts[4], hidden)

    def _learn(self, planner: Planner, episodes: Episodes, optimiser: Optimiser) -> float:
        """Fit the prices to these episodes, and give their mean length."""
        costates, rewards, stays = self._costates(planner, episodes)
        prices, weight = planner.prices, _reach(stays)
        state, first = episodes.state.flatten(0, 1), not prices.unit.any()
        drawn = torch.multinomial(weight.flatten(), _UPDATES * _BATCH, replacement=True)
        with torch.no_grad():
            values = None if first else (prices(episodes.state) * prices.unit)[..., -2]
            returns = _returns(rewards, self.gamma * stays, values)
            targets = torch.cat([costates, returns[..., None]], 2).flatten(0, 1)
            if first:
                prices.centre.copy_(state[drawn].mean(0))
                prices.spread.copy_(state[drawn].std(0) + 1e-3)
                prices.unit[:-1] = targets[drawn].square().mean(0).sqrt() + 1e-9
                prices.unit[-1] = rewards.mean().abs()
            # What the engagement of a step turned out to be worth, beyond its price.
            onward = (returns - rewards).flatten()
            surprise = episodes.surprise.flatten()
            baseline = 0 if values is None else (values - rewards).flatten()
            unpriced = onward - baseline - surprise * targets[:, 0]
        for batch in drawn.view(_UPDATES, _BATCH):
            found = prices(state[batch])
            loss = F.mse_loss(found[:, :-1], targets[batch] / prices.unit[:-1])
            if not first and CORRECT:
                missed = unpriced[batch] / prices.unit[-1] - found[:, -1] * surprise[batch]
                loss = loss + 0.1 * missed.square().mean() + 0.01 * found[:, -1].square().mean()
            else:
                loss = loss + found[:, -1].square().mean()
            loss.backward()
            optimiser.step()
        return float(weight.sum(1).mean())

    def _costates(self, planner: Planner, episodes: Episodes) -> tuple[Tensor, Tensor, Tensor]:
        """Each step's costates, its expected reward, and the chance of staying after it."""
        simulator, (size, length) = planner.simulator, episodes.surprise.shape
        slates = Slates(*(F.pad(part, (0, 0, 0, 1)).flatten(0, 1) for part in episodes.slates))
        starts = np.arange(size * (length + 1)) % (length + 1) == 0
        nudge = torch.zeros(len(starts), simulator.n_inputs, requires_grad=True)
        traces = simulator.along(slates, starts, nudge)
        hidden = episodes.hidden.repeat_interleave(length + 1, 0)
        means = simulator.means(traces, hidden, slates.slot, slates.exposure)
        rewards = planner.reward(means).sum(1).view(size, -1)[:, :-1]
        logits = simulator.leaving_logits(traces).view(size, -1)[:, 1:]
        # In logarithms, so that a step which few reach still has a gradient to divide by its weight.
        log_stays = F.logsigmoid(-logits.double().clamp(max=10))
        log_weight = F.pad((log_stays + np.log(self.gamma)).cumsum(1), (1, -1))
        weight = log_weight.exp()
        (weight * rewards).sum().backward()
        assert nudge.grad is not None
        gradient = nudge.grad.view(size, length + 1, -1)[:, :-1, 1:]
        costates = gradient / weight.detach().float().clamp(min=1e-12)[..., None]
        return costates, rewards.detach(), log_stays.detach().exp().float()


CORRECT = True


def _reach(stays: Tensor) -> Tensor:
    """
    >>> _reach(torch.tensor([[0.5, 0.5, 0.1]])).tolist()
    [[1.0, 0.5, 0.25]]
    """
    return F.pad(stays.cumprod(1), (1, -1), value=1.0)


def _returns(rewards: Tensor, discounts: Tensor, values: Tensor | None) -> Tensor:
    """Lambda-returns, or plain ones without `values`.

    >>> _returns(torch.tensor([[1.0, 2.0]]), torch.tensor([[0.5, 0.5]]), None).tolist()
    [[2.0, 2.0]]
    """
    returns = rewards.clone()
    for step in range(rewards.shape[1] - 2, -1, -1):
        later = returns[:, step + 1]
        later = later if values is None else torch.lerp(values[:, step + 1], later, _LAMBDA)
        returns[:, step] += discounts[:, step] * later
    return returns
