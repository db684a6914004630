"""Causal state encoders. Each reads a chunk and what it carried from the one before."""

from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.layers import Dropout, Residual, Table
from longplay.learning.recent import Carry, Recent
from longplay.learning.recurrence import GRU, running_sum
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
    recent: Recent
    user: Tensor  # (L, B, dim)
    items: Table

    def events(self) -> tuple[Tensor, Tensor, Tensor]:
        """Item embeddings (0 at markers), signals, and a 1 at events: each (L, B, ·)."""
        is_event = (self.chunk.kind == EVENT)[..., None].float()
        return self.items(self.chunk.item) * is_event, self.chunk.signal[..., None], is_event

    def latest(self, size: int) -> tuple[Tensor, Tensor, Tensor]:
        """The same for each token's last `size` events: each (L, B, size, ·)."""
        lag = torch.arange(size, device=self.user.device)
        filled = (lag < self.recent.seen[..., None])[..., None].float()
        signal = self.recent.signal[..., :size, None] * filled
        item = self.items(self.recent.item[..., :size])
        if torch.is_autocast_enabled("cpu"):  # the next layer would; sooner halves the traffic
            item = item.bfloat16()
        return item * filled.to(item.dtype), signal, filled


class Encoder(nn.Module):
    """Subclasses map `(inputs, carry)` to states of shape (L, B, hidden), and the next carry."""

    #: The dropout that suits it on a dense log.
    usual_dropout = 0.2

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.config, self.dropout = config, Dropout()

    def empty(self, rows: int) -> Carry:
        return []

    def widened(self, vector: Tensor) -> Tensor:
        """A vector among the items, in the state's first channels, where heads first look for one."""
        return nn.functional.pad(vector, (0, self.config.hidden - self.config.dim))

    def readout(self, inputs: int) -> nn.Module:
        hidden = self.config.hidden
        return nn.Sequential(nn.Linear(inputs, hidden), Residual(hidden))


class SessionEncoder(Encoder):
    """A GRU and sums over this episode, a summary of the whole history, and the user.

    The constant factors bring each part to a like size.
    """

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.gru = GRU(2 * config.dim + 1, config.dim)
        self.out = self.readout(7 * config.dim + 7)
        self.gates = nn.Linear(config.hidden, 7)
        nn.init.zeros_(self.gates.weight), nn.init.zeros_(self.gates.bias)

    def empty(self, rows: int) -> Carry:
        dim = self.config.dim
        return [torch.zeros(rows, width) for width in (dim, 2 * dim + 1, 2 * dim + 1, dim + 1)]

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        item, signal, is_event = inputs.events()
        item, kind = self.dropout(item), inputs.chunk.kind
        weighted = item * signal
        recurrent = self.gru(torch.cat([2 * weighted, 8 * item, signal], 2), is_event, carry[0])
        x = torch.cat([weighted, item, signal], 2)
        episode = running_sum(x, kind != EVENT, carry[1])
        history = running_sum(x, kind == NEW_USER, carry[2])
        lately = running_sum(x[..., self.config.dim :], kind == NEW_USER, carry[3], decay=0.8)
        step, seen = inputs.recent.step[..., None], inputs.recent.seen[..., None]
        dim = self.config.dim
        sums = [episode * (3 * (step + 16).rsqrt()), history * (12 / (seen + 8)), lately * 1.5]
        vectors = [*(part[..., :-1] for part in sums), inputs.user * 10]
        numbers = [
            *(part[..., -1:] for part in sums),
            step.log1p() / 2,
            seen.log1p() / 4,
            is_event,
            signal,
        ]
        features = torch.cat([item * 3, *vectors, self.dropout(recurrent), *numbers], 2)
        state = self.out(features[..., dim:])
        # The vectors also pass straight on, each as far as the state opens its gate.
        straight = (
            features[..., : 7 * dim].unflatten(2, (7, dim)) * self.gates(state).float()[..., None]
        )
        state = self.dropout(state + self.widened(straight.sum(2)))
        return state, [recurrent[-1], episode[-1], history[-1], lately[-1]]


class RecurrentEncoder(Encoder):
    """One GRU over the whole history, as in GRU4Rec (Hidasi et al., 2016)."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.gru = GRU(config.dim + 2, config.hidden)
        self.out = Residual(config.hidden)

    def empty(self, rows: int) -> Carry:
        return [torch.zeros(rows, self.config.hidden)]

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        item, signal, is_event = inputs.events()
        keep = (inputs.chunk.kind != NEW_USER)[..., None].float()
        x = torch.cat([self.dropout(item) * 4, signal, 1 - is_event], 2)
        states = self.gru(x, keep, carry[0])
        return self.out(self.dropout(states)), [states[-1]]


class WindowEncoder(Encoder):
    """The last events' embeddings side by side, then an MLP."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.by_item = nn.Linear(config.window * config.dim, config.hidden)
        self.by_signal = nn.Linear(config.window, config.hidden, bias=False)
        self.out = nn.Sequential(nn.ReLU(), nn.Linear(config.hidden, config.hidden), nn.ReLU())

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        item, signal, _ = inputs.latest(self.config.window)
        return self.out(
            self.by_item(self.dropout(item.flatten(2))) + self.by_signal(signal.flatten(2))
        ), carry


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
