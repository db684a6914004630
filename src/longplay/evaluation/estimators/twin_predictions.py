"""What the estimators read from the twin at logged states."""

from functools import cached_property
from math import log

import numpy as np
import torch

from longplay.evaluation.estimators.target_policy import TargetPolicy
from longplay.learning.trunk import States
from longplay.mdp.fit import HeldOut
from longplay.mdp.policy import batches
from longplay.selection.selector import Selector
from longplay.twin.ensemble import Twin

_UNLIKELY = 0.1  # of a uniform draw's chance


class TwinPredictions:
    """What the twin's first member expects of items, at the states before some logged events."""

    def __init__(self, twin: Twin, held: HeldOut, events: np.ndarray) -> None:
        self.member, self.n_items = twin.members[0], twin.domain.n_items
        self.histories, self.events = held.trajectories.histories, events
        found = list(self.member.states_along(self.histories, events))
        order = np.argsort(np.concatenate([at for at, _ in found]))
        self.states = States.cat([states for _, states in found])[torch.from_numpy(order)]

    @torch.no_grad()
    def features(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of each state, and of one item at each."""
        member, states = self.member, self.states
        item = torch.tensor(items.clip(0), device=member.device).long()
        direction = member.directions[item]
        numbers = [member.expected(member.feedback(states, item)), member.by_item[item]]
        own = torch.column_stack([direction, member.sameness(states, direction), *numbers])
        return states.hidden.cpu().numpy(), own.cpu().numpy()

    def of_picks(self, target: TargetPolicy, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their feedback, and the chance that each is one that the logger would hardly make."""
        feedback, chance = self.of_items(picks)
        found = np.stack([feedback, chance * self.n_items < _UNLIKELY])
        if share := target.selector.exploration.share:
            found += share * (self._of_uniform_draws(target.selector) - found)
        return found[0], found[1]

    @torch.no_grad()
    def of_items(self, items: np.ndarray) -> np.ndarray:
        """The feedback to one item at each state, and the logger's chance of showing it."""
        member, (usual, total), found = self.member, self._usual, []
        known = torch.tensor(items.clip(0, self.n_items - 1), device=member.device).long()
        for batch in batches(len(items), member.config.hidden):
            part, item = self.states[batch], known[batch]
            logit = torch.lerp(usual[batch], member.feedback(part, item), member.trusted)
            chance = (member.behaviour(part).at(item) - total[batch]).exp()
            found.append(torch.stack([member.expected(logit), chance]))
        return torch.cat(found, 1).cpu().numpy()

    @cached_property
    @torch.no_grad()
    def _usual(self) -> torch.Tensor:
        """The feedback's logit for the logger's usual pick, and the log of its softmax's total."""
        found = []
        for batch in batches(len(self.events), 2 * self.n_items):
            scores = self.member.item_scores(self.states[batch])
            usual = (scores.softmax(1) * self.member.feedback.over(self.states[batch])).sum(1)
            found.append(torch.stack([usual, scores.logsumexp(1)]))
        return torch.cat(found, 1)

    @torch.no_grad()
    def _of_uniform_draws(self, selector: Selector) -> np.ndarray:
        member, (usual, total), found = self.member, self._usual, []
        least = log(_UNLIKELY / self.n_items)
        for batch in batches(len(self.events), 10 * self.n_items):
            part = self.states[batch]
            logits = torch.lerp(usual[batch, None], member.feedback.over(part), member.trusted)
            rare = member.item_scores(part) - total[batch, None] < least
            choices = selector.choices_before(self.histories, self.events[batch])
            if choices.items is not None:
                listed = torch.tensor(choices.items.clip(0), device=member.device).long()
                logits, rare = logits.gather(1, listed), rare.gather(1, listed)
            open = torch.from_numpy(~choices.barred).to(member.device)
            spread = open / open.sum(1, keepdim=True).clamp(min=1)
            found.append(
                torch.stack([(x * spread).sum(1) for x in (member.expected(logits), rare)])
            )
        return torch.cat(found, 1).cpu().numpy()
