"""Training batches: every transition in a chunk of trajectories, from one pass of the encoder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from longplay.errors import unknown
from longplay.learning.heads import ItemHead
from longplay.learning.tokens import Tokens
from longplay.learning.training.sampled_items import EVERY_ITEM, SampledItems, Sampler
from longplay.learning.trunk import States, Trunk
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories


@dataclass(frozen=True)
class Batch:
    """N transitions. Their states are `states[now]`, and their next states `states[next]`."""

    states: States
    now: slice
    next: slice
    candidates: SampledItems
    event: Tensor  # (N,) the place of each transition's event in `columns`
    columns: dict[str, Tensor]
    lanes: int
    #: (N,) whether the logger picked the item, and the next state is at hand. None: all.
    acted: Tensor | None = None

    def __getitem__(self, name: str) -> Tensor:
        """(N,) `action`, `terminated`, `positive`, `liked`, `credited`, or a model's own column."""
        if name not in self.columns:
            raise unknown("column of a batch", name, self.columns)
        return self.columns[name].index_select(0, self.event)

    @cached_property
    def before(self) -> States:
        """`states[now]`."""
        return self.states[self.now]

    @cached_property
    def after(self) -> States:
        """`states[next]`."""
        return self.states[self.next]

    @cached_property
    def action(self) -> Tensor:
        return self["action"].long()

    @cached_property
    def weight(self) -> Tensor:
        """0 for rows that are no transition (the step to a marker), or are held out."""
        return self["learned"].float()

    def cross_entropy(self, head: ItemHead) -> Tensor:
        """(N,) minus the log of the chance that the head's softmax gives each logged item."""
        query = head(self.before)
        return self.candidates.gap(query.over(self.candidates), query.at(self.action), self.action)

    def mean(self, values: Tensor, where: Tensor | None = None, debiased: bool = True) -> Tensor:
        """The mean over the real transitions, or over those of them that `where` marks.

        It is weighted as if each item had been in the best position, unless not `debiased`.
        """
        weight = self.weight if where is None else self.weight * where
        if debiased and "debias" in self.columns:
            weight = weight * self["debias"]
        return (values * (weight / weight.sum().clamp(min=1.0))).sum()


class Batcher:
    """Turns lanes of token positions into batches, carrying each lane's state along."""

    def __init__(
        self,
        trunk: Trunk,
        train: Trajectories,
        columns: dict[str, np.ndarray],
        width: int,
        sample: int | None,
        domain: Domain,
    ) -> None:
        n_items, n_cold, device = domain.n_items, domain.items.n_cold, trunk.items.weight.device
        self.trunk, self.width, self.carry = trunk, width, trunk.empty(width)
        self.tokens = Tokens(train.histories.with_open(True), domain, device)
        columns = {
            "learned": np.ones(len(train), bool),
            "terminated": train.ending,
            "credited": train.credited,
            "positive": train.positive,
            "liked": train.liked,
            **columns,
        }
        if train.weight is not None:
            columns["debias"] = train.weight
        #: Each lane's state from before the slate that its last chunk ended in.
        self.held: States | None = None
        if not train.is_plain:
            events = np.arange(len(train))
            columns["above"] = (events - train.histories.first_of_slate(events)).astype(np.int32)
            columns["ahead"] = (train.last_of_step - events).astype(np.int32)
        self.columns = {name: self.tokens.per_event(values) for name, values in columns.items()}
        self.columns["action"] = self.tokens.item
        seen = n_items - n_cold  # an item with no events yet is no one's negative
        sample = int(np.clip(seen // 4, 512, 1024)) if sample is None else sample
        counts = np.bincount(train.histories.item, minlength=seen)
        self.sampler = Sampler(counts, sample, n_items, device) if 0 < 2 * sample < seen else None
        self.unsampled = SampledItems.first(seen, n_items, device) if n_cold else EVERY_ITEM
        self.latest: States | None = None

    def __call__(self, positions: Tensor) -> Batch:
        # The encoder gets a copy: its backward pass reads the carry after this has replaced it.
        states, carry = self.trunk(self.tokens.chunk(positions), [c.clone() for c in self.carry])
        with torch.no_grad():
            torch._foreach_copy_(self.carry, carry)
        self.latest = states.detach()
        candidates = self.sampler.draw() if self.sampler else self.unsampled
        event = self.tokens.event.take(positions[1:]).flatten().long()
        now, after, acted = slice(-self.width), slice(self.width, None), None
        if "above" in self.columns:
            states, acted = self._by_step(states, positions, event)
            now, after = slice(len(event)), slice(len(event), None)
        return Batch(states, now, after, candidates, event, self.columns, self.width, acted)

    def _by_step(self, states: States, positions: Tensor, event: Tensor) -> tuple[States, Tensor]:
        """Each event's state from before its slate, then each one's from after its step."""
        width, size, columns = self.width, len(states), self.columns
        if self.held is None:
            self.held = States(*(torch.zeros_like(part[:width]) for part in states.parts))
        states = States.cat([self.held, states])
        own = torch.arange(2 * width, size + 2 * width, device=event.device)  # and one more token
        following = self.tokens.event.take((positions[-1] + 1) % len(self.tokens.event))
        above = columns["above"][torch.cat([event, following])]
        before = torch.maximum(own - width * (above + 1), own % width)
        after = own[:-width] + width * columns["ahead"][event]
        acted = (after < len(states)) & columns["credited"][event]
        for old, new in zip(self.held.parts, states[before[-width:]].parts, strict=True):
            old.copy_(new.detach())
        return states[torch.cat([before[:-width], after.clamp(max=len(states) - 1)])], acted
