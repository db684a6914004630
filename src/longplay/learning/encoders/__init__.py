"""Causal state encoders. Each reads a chunk and what it carried from the one before."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.embeddings import EmbeddingTable
from longplay.learning.encoders.recent import Carry, RecentEvents
from longplay.learning.encoders.recurrence import GRU
from longplay.learning.hardware import exact_product
from longplay.learning.layers import Dropout, Residual
from longplay.learning.tokens import EVENT, NEW_USER, Chunk
from longplay.settings import Settings

EncoderName = Literal["session", "window", "drr", "attention", "gru"]


class EncoderConfig(Settings):
    encoder: EncoderName = Field("session", description="How a history becomes a state.")
    dim: int = Field(64, ge=2, le=1024, multiple_of=2, description="Width of the embeddings.")
    hidden: int = Field(128, ge=2, le=4096, description="Width of the state.")
    window: int = Field(10, ge=1, le=500, description="Events that `window` and `drr` read.")
    memory: int = Field(
        48, ge=1, le=500, description="Latest events that attention and the item heads look at."
    )
    labels: bool = Field(True, description="Add item features and tags to the embeddings.")


@dataclass(frozen=True)
class Inputs:
    """What an encoder may read."""

    chunk: Chunk
    recent: RecentEvents
    user: Tensor  # (L, B, dim)
    items: EmbeddingTable
    #: Whether an event whose signal is 0 or less is read without its item.
    hides_misses: bool = False

    def events(self) -> tuple[Tensor, Tensor, Tensor]:
        """Item embeddings (0 at markers), signals, and a 1 at events: each (L, B, ·)."""
        is_event = (self.chunk.kind == EVENT)[..., None].float()
        signal = self.chunk.signal[..., None]
        return self._embedded(self.chunk.item, signal, is_event), signal, is_event

    def latest(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """The same for each token's last `size` events: each (L, B, size, ·)."""
        lag = torch.arange(size, device=self.user.device)
        filled = (lag < self.recent.seen[..., None])[..., None].float()
        signal = self.recent.signal[..., :size, None] * filled
        return self._embedded(self.recent.item[..., :size], signal, filled), signal, filled

    def _embedded(self, item: Tensor, signal: Tensor, is_event: Tensor) -> Tensor:
        return self.items(item) * (is_event * (signal > 0) if self.hides_misses else is_event)


class Encoder(nn.Module):
    """Subclasses map `(inputs, carry)` to states of shape (L, B, hidden), and the next carry."""

    #: The dropout that suits it on a dense log.
    usual_dropout = 0.2

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config, self.dropout = config, Dropout()

    def empty(self, rows: int) -> Carry:
        return []

    def advance(self, inputs: Inputs, carry: Carry) -> Carry:
        """The next carry alone, where no state is read."""
        return self(inputs, carry)[1] if carry else carry

    def recalls_from(self, position: np.ndarray, marker: np.ndarray) -> np.ndarray:
        """For a state at `position`, in the episode from `marker`: where `skim` stops being enough."""
        return 0 * position if self.empty(0) else position

    def skim(self, inputs: Inputs, carry: Carry) -> Carry:
        """As `advance`, for tokens so far back that they leave little in the carry, or nothing."""
        return carry

    def widened(self, vector: Tensor) -> Tensor:
        """A vector among the items, in the state's first channels, where heads first look for one."""
        return nn.functional.pad(vector, (0, self.config.hidden - self.config.dim))

    def readout(self, inputs: int) -> nn.Module:
        hidden = self.config.hidden
        return nn.Sequential(nn.Linear(inputs, hidden), Residual(hidden))


class RecurrentEncoder(Encoder):
    """One GRU over the whole history, as in GRU4Rec (Hidasi et al., 2016)."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.gru = GRU(config.dim + 2, config.hidden)
        self.out = Residual(config.hidden)

    def empty(self, rows: int) -> Carry:
        return [torch.zeros(rows, self.config.hidden)]

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        states = self._recur(inputs, carry[0])
        return self.out(self.dropout(states)), [states[-1]]

    def advance(self, inputs: Inputs, carry: Carry) -> Carry:
        return [self._recur(inputs, carry[0])[-1]]

    def _recur(self, inputs: Inputs, before: Tensor) -> Tensor:
        item, signal, is_event = inputs.events()
        keep = (inputs.chunk.kind != NEW_USER)[..., None].float()
        return self.gru(torch.cat([self.dropout(item) * 4, signal, 1 - is_event], 2), keep, before)


class WindowEncoder(Encoder):
    """The last events' embeddings side by side, then an MLP."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.by_item = nn.Linear(config.window * config.dim, config.hidden)
        self.by_signal = nn.Linear(config.window, config.hidden, bias=False)
        self.out = nn.Sequential(nn.ReLU(), nn.Linear(config.hidden, config.hidden), nn.ReLU())

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        item, signal, _ = inputs.latest(self.config.window)
        by_signal = exact_product(signal.flatten(2), self.by_signal.weight.T)
        return self.out(self.by_item(self.dropout(item.flatten(2))) + by_signal), carry


class DRREncoder(Encoder):
    """The user, a weighted mean of the last items, and their product (Liu et al., 2018)."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.by_place = nn.Parameter(torch.ones(config.window, 1))
        self.by_signal = nn.Parameter(torch.zeros(config.window, 1))
        self.out = self.readout(3 * config.dim)

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        item, signal, filled = inputs.latest(self.config.window)
        weighted = item * (self.by_place + self.by_signal * signal)
        mean = self.dropout(weighted.sum(2) / filled.sum(2).clamp(min=1))
        return self.out(torch.cat([inputs.user, mean, inputs.user * mean], 2)), carry
