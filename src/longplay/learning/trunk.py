"""Embeddings and an encoder: from tokens to states."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from longplay.learning.attention import AttentionEncoder
from longplay.learning.encoders import (
    DRREncoder,
    Encoder,
    EncoderConfig,
    Inputs,
    RecurrentEncoder,
    SessionEncoder,
    WindowEncoder,
)
from longplay.learning.layers import LabelledTable, Table
from longplay.learning.recent import Carry, empty_recent, recall
from longplay.learning.recurrence import running_sum
from longplay.learning.situation import Situation
from longplay.learning.tokens import EVENT, Chunk, Tokens
from longplay.mdp.policy import Domain

ENCODERS = {
    "session": SessionEncoder,
    "window": WindowEncoder,
    "drr": DRREncoder,
    "attention": AttentionEncoder,
    "gru": RecurrentEncoder,
}

_USER_DROPOUT = 0.3  # so that a user with no embedding is served from their history alone
_WALK_LENGTH, _WALK_TOKENS = 64, 8192


@dataclass(frozen=True)
class States:
    """A batch of states, as the heads read them."""

    hidden: Tensor  # (N, hidden)
    recent: Tensor  # (N, memory) the latest items, newest first
    traits: Tensor  # (N, 3, memory) of each: is it there, is it in this episode, its signal
    #: (N, hidden or 0) the state with which the episode began, if the trunk keeps it.
    opening: Tensor
    #: (N, M) the only items that heads are to score; None for the whole catalogue.
    among: Tensor | None = None

    def __len__(self) -> int:
        return len(self.hidden)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.hidden, self.recent, self.traits, self.opening

    def __getitem__(self, rows: Tensor | slice) -> "States":
        return States(*(part[rows] for part in self.parts))

    def detach(self) -> "States":
        return replace(self, hidden=self.hidden.detach())

    def at_opening(self) -> "States":
        """As they were when their episodes began."""
        return replace(self, hidden=self.opening, traits=torch.zeros_like(self.traits))

    @staticmethod
    def cat(states: "list[States]") -> "States":
        return States(*map(torch.cat, zip(*(each.parts for each in states), strict=True)))

    def products(self, vectors: Tensor, table: Tensor) -> Tensor:
        """(N, items or M): each row's vector times the items' rows of `table`."""
        if self.among is None:
            return vectors @ table.T
        return torch.bmm(table[self.among], vectors[:, :, None])[:, :, 0]

    def of_items(self, values: Tensor) -> Tensor:
        """(1, items) or (N, M), from one value for each item."""
        return values[None] if self.among is None else values[self.among]

    def add_recent(self, scores: Tensor, values: Tensor) -> Tensor:
        """In place, add `values` to the scores of the `recent` items."""
        if self.among is None:
            return scores.scatter_add_(1, self.recent, values)
        same = (self.among[:, :, None] == self.recent[:, None]).float()
        return scores.add_(torch.bmm(same, values[:, :, None])[:, :, 0])


class Trunk(nn.Module):
    def __init__(
        self, config: EncoderConfig, domain: Domain, encoder: type[Encoder] | None = None
    ) -> None:
        super().__init__()
        self.config, self.keeps_opening = config, False
        self.items = Table(domain.n_items, config.dim, std=0.05)
        if config.labels and domain.items.has_labels:
            self.items = LabelledTable(domain.items, config.dim, std=0.05)
        has_users = config.encoder in ("session", "drr")
        self.users = Table(1 + domain.n_users, config.dim, std=0.0) if has_users else None
        self.encoder = (encoder or ENCODERS[config.encoder])(config)
        facets = domain.rules.facets
        self.situation = Situation(facets, config.hidden) if facets else None

    def empty(self, rows: int) -> Carry:
        """The carry of users with no history."""
        recent = empty_recent(rows, max(self.config.memory, self.config.window))
        opening = [torch.zeros(rows, self.config.hidden)] * self.keeps_opening
        return [
            part.to(self.items.weight.device)
            for part in recent + self.encoder.empty(rows) + opening
        ]

    def forward(self, chunk: Chunk, carry: Carry) -> tuple[States, Carry]:
        """The state after each token, in order of time and then of row."""
        recent, recent_carry = recall(chunk, carry[:4])
        user = chunk.user
        if self.training:
            user = user * (torch.rand(user.shape[1], device=user.device) > _USER_DROPOUT)
        embedded = self.users(user) if self.users else user
        hidden, encoder_carry = self.encoder(
            Inputs(chunk, recent, embedded, self.items), carry[4 : len(carry) - self.keeps_opening]
        )
        size = self.config.memory
        lag = torch.arange(size, device=user.device, dtype=torch.float32)
        there, same = (
            (count.flatten()[:, None].float() - lag).clamp_(0, 1)
            for count in (recent.seen, recent.step)
        )
        traits = torch.stack([there, same, recent.signal.flatten(0, 1)[:, :size] * there], 1)
        hidden = (self.situation(hidden, chunk.context) if self.situation else hidden).float()
        opening = hidden.detach()[..., :0]
        if self.keeps_opening and not self.training:  # only serving reads it
            marker = chunk.kind != EVENT
            opening = running_sum(hidden * marker[..., None], marker, carry[-1])
        kept = [carry[-1] if self.training else opening[-1]] if self.keeps_opening else []
        states = States(
            hidden.flatten(0, 1), recent.item.flatten(0, 1)[:, :size], traits, opening.flatten(0, 1)
        )
        return states, recent_carry + encoder_carry + kept

    def walk(
        self, tokens: Tokens, begin: np.ndarray, end: np.ndarray
    ) -> Iterator[tuple[np.ndarray, States, Carry]]:
        """Read users' tokens `begin:end`, longest first, so that all finish together.

        Yields each chunk's positions, states and carry. A row joins once its tokens start, and
        until then repeats its first, which is a marker that resets everything.
        """
        lengths, carry = end - begin, self.empty(0)
        left = int(lengths[0])
        while left:
            length = min(_WALK_LENGTH, left)
            while length > 1 and length * (lengths > left - length).sum() > _WALK_TOKENS:
                length //= 2
            rows = int((lengths > left - length).sum())
            if joining := rows - len(carry[0]):
                carry = [torch.cat(pair) for pair in zip(carry, self.empty(joining), strict=True)]
            positions = end[:rows] - left + np.arange(length)[:, None]
            started = positions >= begin[:rows]
            index = torch.from_numpy(np.where(started, positions, begin[:rows])).to(tokens.device)
            states, carry = self(tokens.chunk(index), carry)
            yield np.where(started, positions, -1), states, carry
            left -= length
