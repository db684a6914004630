"""Every estimator, prepared once on a log for all the policies that will be judged by it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from longplay.estimators import per_step
from longplay.estimators.fqe import Transitions, fitted_q
from longplay.estimators.per_step import Steps, Support
from longplay.estimators.twin import Twin
from longplay.estimators.twin_test import TwinTest
from longplay.learning.trunk import States
from longplay.mdp.fitting import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, Policy, batches, scores_along
from longplay.mdp.selector import Selector
from longplay.metrics.intervals import Draws, Resampler
from longplay.metrics.names import PER_STEP

_MOST_STEPS, _STEP_CELLS = 200_000, 1e8
_MOST_FQE, _FQE_CELLS = 40_000, 5e7
_NO_ENDINGS = "The log shows no episode ending, so an episode's return is not defined."


@dataclass
class Judgement:
    metrics: dict[str, Draws] = field(default_factory=dict)
    support: Support | None = None
    #: The share of the policy's picks in the twin that the log does not support.
    unsupported_in_twin: float | None = None


@dataclass(frozen=True)
class Candidate:
    """A policy as it would be served."""

    policy: Policy
    selector: Selector
    #: The chance that a pick is a uniform draw from the allowed items.
    explore: float = 0.0
    #: The policy's own episode starts for the judge's `past` and `held` events, if other.
    starts: tuple[np.ndarray, np.ndarray] | None = None
    #: Whether its episode goes on from one visit to the next.
    endless: bool = False


class Judge:
    """Returns are estimated from `past`, and feedback per step on `held`."""

    def __init__(
        self, domain: Domain, past: HeldOut, held: HeldOut, twin: Twin | None, seed: int
    ) -> None:
        self.domain = domain
        self.past = past
        self.held = held
        self.twin = twin
        self.seed = seed
        self.has_endings = bool(past.trajectories.terminated.any())

    def judge(self, candidate: Candidate, names: Sequence[str]) -> Judgement:
        found = Judgement()
        if PER_STEP.keys() & names:
            found.metrics, found.support = self._per_step(candidate)
        past = self._seen(self.past, candidate, 0)
        if "twin" in names and self.has_endings:
            seen = (
                past[self.twin_test.users].known(self.domain.n_items).with_open(candidate.endless)
            )
            found.metrics["twin"], found.unsupported_in_twin = self.twin_test.score(
                candidate.policy, candidate.selector, seen
            )
        if "fqe" in names and self.has_endings:
            found.metrics["fqe"] = self._fqe(candidate, past)
        found.metrics |= {
            name: Draws(reason=_NO_ENDINGS)
            for name in ("twin", "fqe")
            if name in names and not self.has_endings
        }
        return found

    def logged_return(self) -> Draws:
        """The logger's own: all feedback over all endings, so that no cut episode shortens it."""
        past = self.past.trajectories
        rows = past.histories.row
        return Resampler(rows, self.seed + 1).ratio(
            rows, past.histories.feedback, past.terminated, if_empty=_NO_ENDINGS
        )

    @cached_property
    def twin_test(self) -> TwinTest:
        assert self.twin
        return TwinTest(self.twin, self.past.trajectories.histories, self.seed)

    def _seen(self, part: HeldOut, candidate: Candidate, index: int) -> Histories:
        histories = part.trajectories.histories
        return replace(histories, starts=candidate.starts[index]) if candidate.starts else histories

    def _picks(
        self, candidate: Candidate, part: HeldOut, seen: Histories, events: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """At each event: the top item, how many are allowed, and whether the logged one is."""
        histories, n_items = part.trajectories.histories, self.domain.n_items
        top = np.empty(len(events), int)
        allowed = np.empty(len(events))
        open = np.empty(len(events), bool)
        for at, scores in scores_along(candidate.policy, seen, events, n_items):
            index = np.searchsorted(events, at)
            barred = candidate.selector.barred_before(histories, at)
            top[index] = candidate.selector.top(scores, barred, 1, at)[:, 0]
            allowed[index] = n_items - barred.view(np.uint8).sum(1, np.int32)
            item = histories.item[at]
            open[index] = (item < n_items) & ~barred[
                np.arange(len(at)), np.minimum(item, n_items - 1)
            ]
        return top, allowed, open

    def _per_step(self, candidate: Candidate) -> tuple[dict[str, Draws], Support]:
        events, resampler, states = self._steps
        trajectories, n_items = self.held.trajectories, self.domain.n_items
        histories, propensity = trajectories.histories, trajectories.propensity
        top, allowed, open = self._picks(
            candidate, self.held, self._seen(self.held, candidate, 1), events
        )
        uniform = 1.0 if candidate.selector.sampled else candidate.explore
        item = histories.item[events]
        target = (1 - uniform) * (top == item) + uniform * open / allowed.clip(1)
        steps = Steps(histories.row[events], histories.feedback[events], target)
        estimated = propensity is None or not np.isfinite(propensity[events]).all()
        if states:
            own, picked, chance, unlikely = self._modelled(
                states, events, item.clip(max=n_items - 1), top, uniform, candidate.selector
            )
            steps = replace(steps, modelled=own, modelled_pick=picked)
        if propensity is None or estimated:
            steps = replace(steps, weight=target / chance.clip(1e-7))
            share = unlikely.mean()
            doubt = 0.0
        else:
            steps = replace(steps, weight=target / propensity[events].astype(float))
            # A logger that draws evenly from the whole catalogue supports every pick.
            even = np.ptp(propensity[events]) < 1e-9 and propensity[events][0] * n_items < 1.01
            share, doubt = (0.0, 0.0) if even else per_step.missing_weight(steps.weight)
        size = per_step.effective_size(steps.weight)
        support = Support(
            effective_sample_size=size, unsupported_share=share, estimated_propensities=estimated
        )
        return per_step.guarded(
            per_step.per_step_estimates(steps, resampler), steps, support, doubt
        ), support

    @cached_property
    def _steps(self) -> tuple[np.ndarray, Resampler, States | None]:
        events = self.held.sample(
            int(np.clip(_STEP_CELLS / self.domain.n_items, 1000, _MOST_STEPS)), self.seed
        ).events
        return (
            events,
            Resampler(self.held.trajectories.histories.row[events], self.seed),
            self._states(self.held, events),
        )

    def _states(self, part: HeldOut, events: np.ndarray) -> States | None:
        if not self.twin:
            return None
        found = list(self.twin.members[0].states_along(part.trajectories.histories, events))
        order = np.argsort(np.concatenate([at for at, _ in found]))
        return States.cat([states for _, states in found])[torch.from_numpy(order)]

    @torch.no_grad()
    def _modelled(
        self,
        states: States,
        events: np.ndarray,
        item: np.ndarray,
        top: np.ndarray,
        uniform: float,
        selector: Selector,
    ) -> list[np.ndarray]:
        """By the twin: the logged item's feedback, the pick's, the logged item's chance, and
        whether the pick is one that the logger would hardly make."""
        assert self.twin
        member, n_items, found = self.twin.members[0], self.domain.n_items, []
        histories = self.held.trajectories.histories
        for batch in batches(len(events), 10 * n_items if uniform else 2 * n_items):
            part = states[batch]
            logits = member.feedback.over(part)
            chances = member.item_scores(part).softmax(1)
            logits = torch.lerp((chances * logits).sum(1, keepdim=True), logits, member.trusted)
            both = torch.tensor(
                np.column_stack([item[batch], top[batch].clip(0)]), device=member.device
            )
            (own, picked) = member.expected(logits.gather(1, both)).T
            (chance, of_pick) = chances.gather(1, both).T
            unlikely = (of_pick * n_items < 0.1).float()
            if uniform:
                open = torch.from_numpy(~selector.barred_before(histories, events[batch])).to(
                    member.device
                )
                spread = open / open.sum(1, keepdim=True).clamp(min=1)
                picked = torch.lerp(picked, (member.expected(logits) * spread).sum(1), uniform)
                unlikely = torch.lerp(
                    unlikely, ((chances * n_items < 0.1) * spread).sum(1), uniform
                )
            found.append(torch.stack([own, picked, chance, unlikely]))
        return list(torch.cat(found, 1).cpu().numpy())

    @cached_property
    def _fqe_data(self) -> tuple[np.ndarray, States, np.ndarray]:
        histories, n_items = self.past.trajectories.histories, self.domain.n_items
        most = int(np.clip(_FQE_CELLS / n_items, 2000, _MOST_FQE))
        everything = HeldOut(self.past.trajectories, np.flatnonzero(histories.item < n_items))
        events = everything.sample(most, self.seed).events[: 2 * most]
        states = self._states(self.past, events)
        assert states
        return events, states, self._features(states, histories.item[events])

    @torch.no_grad()
    def _features(self, states: States, items: np.ndarray) -> np.ndarray:
        assert self.twin
        member = self.twin.members[0]
        item = torch.tensor(items, device=member.device).long()
        direction = member.directions[item]
        numbers: list[Tensor] = [
            member.expected(member.feedback(states, item)),
            member.by_item[item],
        ]
        parts = (
            states.hidden,
            direction,
            member.sameness(states, direction),
            torch.stack(numbers, 1),
        )
        return torch.cat(parts, 1).cpu().numpy()

    def _fqe(self, candidate: Candidate, seen: Histories) -> Draws:
        assert self.twin
        (events, states, logged), past = self._fqe_data, self.past.trajectories
        histories = past.histories
        top = self._picks(candidate, self.past, seen, events)[0]
        goes_on = np.append((np.diff(events) == 1) & ~histories.starts[events[1:]], False)
        data = Transitions(
            logged,
            self._features(states, top.clip(0)),
            histories.feedback[events],
            past.terminated[events],
            np.where(goes_on, np.arange(1, len(events) + 1), -1),
            histories.starts[events],
            histories.episode[events],
        )
        return fitted_q(data, self.twin.horizon, len(self.twin_test.resampler.weights))
