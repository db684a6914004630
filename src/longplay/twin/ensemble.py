"""The twin: an ensemble of user models learned from a log, pessimistic where they cannot know."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longplay.compiled import working_clock
from longplay.learning.network import NetworkState
from longplay.learning.trunk import States
from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.selection.rollout import observe_slate
from longplay.storage.model_file import Arrays, nested, section
from longplay.twin.member import Member, MemberConfig

MEMBERS = 3
_SUPPORTED = 0.5  # a pick is, if the logger is this likely to make it against a uniform draw
_UNSUPPORTED_LOSS = 0.25  # the share of its feedback, above the least, that a pick with none loses
# The same for a pick that only the policy's earlier ones speak for, and for one that is foreign to
# the user as they came; each with the nats past the logger's own over which the loss builds up.
_COAXED_LOSS, _COAXED_NATS = 0.5, 2.0
_FOREIGN_LOSS, _FOREIGN_NATS = 0.4, 3.0
_LONGEST = 200


@dataclass
class Answer:
    """How a batch of users meet their slates."""

    feedback: np.ndarray  # (rows, k) drawn
    expected: np.ndarray  # (rows, 1 + parts) the slate's feedback, then each part of a goal
    hazard: np.ndarray
    unsupported: np.ndarray  # from 0 to 1


@dataclass
class Twin:
    members: list[Member]
    domain: Domain
    #: Episodes are followed no further than nearly all the logged ones went.
    horizon: int
    recommended: bool
    seconds: float = 0.0
    #: Of the logger's own held-out picks, in nats: how much likelier the episode so far usually
    #: makes one, at most; and how likely one usually was at the episode's start, at least.
    usual_lift: float = math.inf
    usual_odds: float = -math.inf

    @classmethod
    def fit(
        cls,
        domain: Domain,
        train: Trajectories,
        valid: HeldOut,
        options: FitOptions,
        settings: dict[str, Any] | None = None,
    ) -> Twin:
        """Each member has its own weights, and shares none with any policy."""
        began, members = working_clock(), []
        for index in range(MEMBERS):
            seed = (options.seed + 1_000_003 * (index + 1)) % 2**32
            budget = options.budget and 0.7 * options.budget / MEMBERS
            member = Member.create(MemberConfig.parse(settings or {}), domain, seed, options.device)
            own = options.model_copy(update={"seed": seed, "budget": budget, "label": "twin"})
            member.fit(train, None, own)
            member.calibrate(train, valid, own)
            members.append(member)
        steps = train.steps(np.arange(len(train)))
        lengths = np.diff(np.flatnonzero(steps.starts[steps.leads]), append=steps.leads.sum())
        horizon = int(min(np.quantile(lengths, 0.99, method="higher"), _LONGEST))
        twin = cls(members, domain, horizon, domain.rules.recommended)
        twin.review(valid)
        twin.seconds = working_clock() - began
        return twin

    def review(self, valid: HeldOut) -> None:
        first = self.members[0]

        def read(states: States, items: Tensor) -> list[Tensor]:
            return [first.odds(each, items[:, None]) for each in (states, states.at_opening())]

        now, at_first = first.gather(*first.picks_to_review(valid)[:2], read)
        self.usual_lift = max(float(np.quantile(now - at_first, 0.75)), 0)
        self.usual_odds = min(float(np.quantile(at_first, 0.1)), math.log(_SUPPORTED))

    def to_arrays(self) -> Arrays:
        arrays = {
            "facts": np.array([self.horizon, self.recommended, self.usual_lift, self.usual_odds])
        }
        for index, member in enumerate(self.members):
            arrays |= nested(f"member{index}", member.to_arrays())
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, domain: Domain, config: MemberConfig, device: str) -> Twin:
        members = [Member.create(config, domain, 0, device) for _ in range(MEMBERS)]
        for index, member in enumerate(members):
            member.load_arrays(section(f"member{index}", arrays))
        horizon, recommended, *usual = arrays["facts"].tolist()
        return cls(members, domain, int(horizon), bool(recommended), 0.0, *usual)

    def start(self, histories: Histories) -> list[NetworkState]:
        return [member.start(histories) for member in self.members]

    def observe(
        self, state: list[NetworkState], items: np.ndarray, feedback: np.ndarray
    ) -> list[NetworkState]:
        return [
            observe_slate(member, own, items, feedback)
            for member, own in zip(self.members, state, strict=True)
        ]

    @torch.no_grad()
    def answer(
        self,
        states: list[States],
        items: np.ndarray,
        member_index: np.ndarray,
        random_draws: np.ndarray,
    ) -> Answer:
        """Each row is answered by the member `member_index`, less the members' disagreement.

        `items` are (rows, k), and `random_draws` is a uniform draw for each, which decides its feedback.
        """
        first = self.members[0]
        item, row = (
            torch.tensor(part, device=first.device).long() for part in (items, member_index)
        )
        draw = torch.tensor(random_draws, device=first.device)
        pairs = list(zip(self.members, states, strict=True))
        chances = [member.item_scores(own).softmax(1) for member, own in pairs]
        exposure = torch.tensor(self.domain.rules.slate[: item.shape[1]], device=first.device)
        above = torch.stack(
            [m.above(m.logits(own, item, p)) for (m, own), p in zip(pairs, chances, strict=True)]
        )
        support = torch.stack([p.gather(1, item) for p in chances]).mean(0)
        unsupported = (1 - support * self.domain.n_items / _SUPPORTED).clamp(min=0)
        passing = _chosen(above, row) - above.std(0) / 2
        kept = (1 - _UNSUPPORTED_LOSS * unsupported) * self._credence(states[0], item, chances[0])
        passing = first.seen(passing.clamp(min=0) * kept[..., None], exposure)
        level = (draw[..., None] < passing).sum(2)
        shares = exposure / exposure.mean()
        taken = first.values[level] > 0

        def leaving(member: Member, own: States) -> Tensor:
            added = member.added_hazard(own, item) @ shares + (member.by_take[item] * taken).sum(1)
            return member.hazard(member.leaving(own), added, level.amax(1))

        hazards = torch.stack([leaving(*pair) for pair in pairs])
        hazard = (_chosen(hazards, row) + hazards.std(0) / 2).clamp(max=1)
        worth = torch.column_stack([first.values, first.outcomes])
        expected = (worth[0] + passing @ worth.diff(dim=0)).sum(1)
        parts = first.values[level], expected, hazard, unsupported @ shares / len(shares)
        return Answer(*(part.cpu().numpy() for part in parts))

    def _credence(self, states: States, items: Tensor, chances: Tensor) -> Tensor:
        """The share of each pick's feedback to believe, given the user as the episode began.

        A logged pick tells what the logger knew of the user. A policy's own picks tell nothing, yet
        the state reads them the same way, and so a policy can talk the twin into liking it.
        """
        at_first = self.members[0].odds(states.at_opening(), items)
        lift = (chances.gather(1, items) * self.domain.n_items).log() - at_first
        coaxed = ((lift - self.usual_lift) / _COAXED_NATS).clamp(0, 1)
        foreign = ((self.usual_odds - at_first) / _FOREIGN_NATS).clamp(0, 1)
        return (1 - _COAXED_LOSS * coaxed) * (1 - _FOREIGN_LOSS * foreign)


def _chosen(values: Tensor, member: Tensor) -> Tensor:
    """From (members, rows, ...), each row's own member's."""
    return values[member, torch.arange(len(member), device=member.device)]
