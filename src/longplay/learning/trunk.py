"""Embeddings and an encoder: from tokens to states."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from longplay.learning.context import ContextEmbedding
from longplay.learning.embeddings import DescribedTable, EmbeddingTable
from longplay.learning.encoders import (
    DRREncoder,
    Encoder,
    EncoderConfig,
    Inputs,
    RecurrentEncoder,
    WindowEncoder,
)
from longplay.learning.encoders.attention import AttentionEncoder
from longplay.learning.encoders.recent import Carry, RecentEvents, empty_recent
from longplay.learning.encoders.session import SessionEncoder
from longplay.learning.hardware import exact_product
from longplay.learning.tokens import Chunk
from longplay.mdp.policy import Domain

ENCODERS = {
    "session": SessionEncoder,
    "window": WindowEncoder,
    "drr": DRREncoder,
    "attention": AttentionEncoder,
    "gru": RecurrentEncoder,
}

_USER_DROPOUT = 0.3  # so that a user with no embedding is served from their history alone


@dataclass(frozen=True)
class States:
    """A batch of states, as the heads read them."""

    hidden: Tensor  # (N, hidden)
    recent: Tensor  # (N, memory) the latest items, newest first
    #: (N, 3, memory) of each: is it there, is it in this episode, its signal. A trunk that hides
    #: misses leaves theirs at 0, and adds a fourth: is it in the run of misses that ends the episode.
    traits: Tensor
    #: (N, M) the only items that heads are to score; None for the whole catalogue.
    among: Tensor | None = None

    def __len__(self) -> int:
        return len(self.hidden)

    @property
    def parts(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.hidden, self.recent, self.traits

    def __getitem__(self, rows: Tensor | slice) -> States:
        return States(*(part[rows] for part in self.parts))

    def detach(self) -> States:
        return replace(self, hidden=self.hidden.detach())

    @staticmethod
    def cat(states: list[States]) -> States:
        return States(*map(torch.cat, zip(*(each.parts for each in states), strict=True)))

    def repeats_of(self, items: Tensor, lags: Tensor) -> Tensor:
        """(N, 3, lags): the traits of each row's item among its `recent`, summed by lag.

        The answer is kept, since every head asks it of the logged items, and with the same `lags`.
        """
        if items not in self._repeats:
            same = (self.recent == items[:, None]).float()
            self._repeats[items] = exact_product(self.traits[:, :3] * same[:, None], lags.T)
        return self._repeats[items]

    @cached_property
    def _repeats(self) -> dict[Tensor, Tensor]:
        return {}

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
        self.config = config
        self.items = EmbeddingTable(domain.n_items, config.dim, std=0.05)
        if config.labels and domain.items.is_described:
            self.items = DescribedTable(domain, config.dim, std=0.05)
        has_users = encoder is not None or config.encoder in ("session", "drr")
        self.users = EmbeddingTable(1 + domain.n_users, config.dim, std=0.0) if has_users else None
        self.encoder = (encoder or ENCODERS[config.encoder])(config)
        features = domain.rules.context_features
        self.context = ContextEmbedding(features, config.hidden) if features else None
        #: Whether the encoder and the heads are told of a miss, but not of its item.
        self.hides_misses = False

    def empty(self, rows: int) -> Carry:
        """The carry of users with no history."""
        recent = empty_recent(rows, max(self.config.memory, self.config.window))
        return [part.to(self.items.weight.device) for part in recent + self.encoder.empty(rows)]

    def forward(self, chunk: Chunk, carry: Carry) -> tuple[States, Carry]:
        """The state after each token, in order of time and then of row."""
        inputs, own = self._open(chunk, carry)
        (hidden, own), recent, size = self.encoder(inputs, own), inputs.recent, self.config.memory
        hidden = (self.context(hidden, chunk.context) if self.context else hidden).float()

        lag = torch.arange(size, device=hidden.device, dtype=torch.float32)
        counts = torch.stack([recent.seen, recent.step, recent.seen], 2).view(-1, 3, 1)
        traits = (counts.float() - lag).clamp_(0, 1)
        traits[:, 2].mul_(recent.signal.flatten(0, 1)[:, :size])
        if self.hides_misses:
            taken = traits[:, 2:] > 0
            traits = torch.cat([traits * taken, traits[:, 1:2] * (taken.cumsum(2) == 0)], 1)
        states = States(hidden.flatten(0, 1), recent.item.flatten(0, 1)[:, :size], traits)
        return states, recent.carry() + own

    def advance(self, chunk: Chunk, carry: Carry, skim: bool = False) -> Carry:
        """The next carry alone, by the encoder's `advance` or `skim`."""
        inputs, own = self._open(chunk, carry)
        own = (self.encoder.skim if skim else self.encoder.advance)(inputs, own)
        return inputs.recent.carry() + own

    def _open(self, chunk: Chunk, carry: Carry) -> tuple[Inputs, Carry]:
        """What the encoder reads, and its part of the carry."""
        user = chunk.user
        if self.training and self.users:
            user = user * (torch.rand(user.shape[1], device=user.device) > _USER_DROPOUT)
        embedded = self.users(user) if self.users else user
        recent = RecentEvents(chunk, carry[:4])
        return Inputs(chunk, recent, embedded, self.items, self.hides_misses), carry[4:]
