"""Training batches: every transition in a chunk of trajectories, from one pass of the encoder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from longplay.learning.candidates import EVERY_ITEM, Candidates, Sampler
from longplay.learning.heads import ItemHead
from longplay.learning.tokens import Tokens
from longplay.learning.trunk import States, Trunk
from longplay.mdp.trajectories import Trajectories


@dataclass(frozen=True)
class Batch:
    """N transitions. Their states are `states[now]`, and their next states `states[next]`."""

    states: States
    now: slice
    next: slice
    candidates: Candidates
    event: Tensor  # (N,) the place of each transition's event in `columns`
    columns: dict[str, Tensor]

    def __getitem__(self, name: str) -> Tensor:
        """(N,) a column: `action`, `reward`, `terminated`, `positive`, `liked`, or a model's own."""
        return self.columns[name].index_select(0, self.event)

    @cached_property
    def action(self) -> Tensor:
        return self["action"].long()

    @cached_property
    def weight(self) -> Tensor:
        """0 for rows that are no transition (the step to a marker), or are held out."""
        return self["learned"].float()

    def cross_entropy(self, head: ItemHead) -> Tensor:
        """(N,) minus the log of the chance that the head's softmax gives each logged item."""
        query = head(self.states[self.now])
        return self.candidates.gap(query.over(self.candidates), query.at(self.action), self.action)

    def mean(self, values: Tensor, where: Tensor | None = None) -> Tensor:
        """The mean over the real transitions, or over those of them that `where` marks."""
        weight = self.weight if where is None else self.weight * where
        return (values * weight).sum() / weight.sum().clamp(min=1)


class Batcher:
    """Turns lanes of token positions into batches, carrying each lane's state along."""

    def __init__(
        self,
        trunk: Trunk,
        train: Trajectories,
        columns: dict[str, np.ndarray],
        width: int,
        sample: int,
        n_cold: int = 0,
    ) -> None:
        n_items, device = trunk.items.num_embeddings, trunk.items.weight.device
        self.trunk, self.width, self.carry = trunk, width, trunk.empty(width)
        self.tokens = Tokens(train.histories.with_open(True), train.feedback, n_items, device)
        columns = {
            "learned": np.ones(len(train), bool),
            "terminated": train.terminated,
            "positive": train.positive,
            "liked": train.liked,
            **columns,
        }
        self.columns = {name: self.tokens.per_event(values) for name, values in columns.items()}
        self.columns["action"] = self.tokens.item
        seen = n_items - n_cold  # an item with no events yet is no one's negative
        counts = np.bincount(train.histories.item, minlength=seen)
        self.sampler = Sampler(counts, sample, n_items, device) if 0 < 2 * sample < seen else None
        self.unsampled = Candidates.first(seen, n_items, device) if n_cold else EVERY_ITEM
        self.latest: States | None = None

    def __call__(self, positions: Tensor) -> Batch:
        # The encoder gets a copy: its backward pass reads the carry after this has replaced it.
        states, carry = self.trunk(self.tokens.chunk(positions), [c.clone() for c in self.carry])
        with torch.no_grad():
            for old, new in zip(self.carry, carry, strict=True):
                old.copy_(new)
        self.latest = states[-self.width :].detach()
        candidates = self.sampler.draw() if self.sampler else self.unsampled
        event = self.tokens.event.take(positions[1:]).flatten().long()
        now, after = slice(-self.width), slice(self.width, None)
        return Batch(states, now, after, candidates, event, self.columns)
