"""Causal state encoders. Each reads a chunk and what it carried from the one before."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.hardware import exact_product
from longplay.learning.layers import Dropout, Residual, Table
from longplay.learning.recent import Carry, Recent
from longplay.learning.recurrence import GRU, running_weights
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
        return self.items(self.recent.item[..., :size]) * filled, signal, filled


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


class SessionEncoder(Encoder):
    """A GRU and sums over this episode, a summary of the whole history, and the user.

    Its five sums of items are: the episode's, weighted by the signal and plain; the same two over
    the whole history; and a fading one. The constant factors bring each part to a like size.
    """

    _DECAYS = (1.0, 1.0, 1.0, 1.0, 0.8)

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        self.gru = GRU(2 * config.dim + 1, config.dim)
        self.out = self.readout(7 * config.dim + 7)
        self.gates = nn.Linear(config.hidden, 7)
        nn.init.zeros_(self.gates.weight), nn.init.zeros_(self.gates.bias)

    def empty(self, rows: int) -> Carry:
        dim = self.config.dim
        return [torch.zeros(rows, dim), torch.zeros(rows, len(self._DECAYS), dim + 1)]

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        item, signal, is_event = inputs.events()
        item, user = self.dropout(item), inputs.user * 10
        recurrent = self._recur(item, signal, is_event, carry[0])
        weights, terms, totals = self._sums(inputs.chunk, item, carry[1])

        step, seen = inputs.recent.step[..., None].float(), inputs.recent.seen[..., None].float()
        episode, history = (step + 16).rsqrt_().mul_(3), 12 / (seen + 8)
        sizes = torch.cat([episode, episode, history, history, torch.full_like(step, 1.5)], 2)
        weights = weights * sizes.transpose(0, 1)[..., None]  # (B, L, sums, terms)
        items, signals = terms[..., :-1], terms.detach()[..., -1]
        sums = torch.bmm(weights.flatten(1, 2), items).view(len(items), len(item), -1)
        signal_sums = (weights * signals[:, None, None]).sum(3).transpose(0, 1)
        numbers = [signal_sums[..., 1:2], signal_sums[..., 3:], step.log1p() / 2, seen.log1p() / 4]
        rest = torch.cat([user, self.dropout(recurrent), *numbers, is_event, signal], 2)
        state = self.out(torch.cat([sums.transpose(0, 1), rest.to(sums.dtype)], 2))

        # The vectors also pass straight on, each as far as the state opens its gate.
        of_item, of_sums, of_user = self.gates(state).float().split([1, 5, 1], 2)
        mixed = (weights * of_sums.transpose(0, 1)[..., None]).sum(2)
        straight = (user * of_user).addcmul(item, of_item, value=3)
        straight = straight + torch.bmm(mixed, items).transpose(0, 1)
        return self.dropout(state + self.widened(straight)), [recurrent[-1], totals]

    def advance(self, inputs: Inputs, carry: Carry) -> Carry:
        item, signal, is_event = inputs.events()
        recurrent = self._recur(item, signal, is_event, carry[0])
        return [recurrent[-1], self._sums(inputs.chunk, item, carry[1], last_only=True)[2]]

    def recalls_from(self, position: np.ndarray, marker: np.ndarray) -> np.ndarray:
        return marker

    def skim(self, inputs: Inputs, carry: Carry) -> Carry:
        """Earlier episodes leave only their sums."""
        return [carry[0], self._sums(inputs.chunk, inputs.events()[0], carry[1], last_only=True)[2]]

    def _recur(self, item: Tensor, signal: Tensor, is_event: Tensor, before: Tensor) -> Tensor:
        return self.gru(torch.cat([item * (2 * signal), 8 * item, signal], 2), is_event, before)

    def _sums(
        self, chunk: Chunk, item: Tensor, before: Tensor, last_only: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each sum's weights; the terms, which are an item and its signal; and the last sums."""
        ended, came = (chunk.kind != EVENT).T, (chunk.kind == NEW_USER).T
        resets = torch.stack([ended, ended, came, came, came], 1)
        signal = torch.constant_pad_nd(chunk.signal.T, (len(self._DECAYS), 0), 1.0)
        plain = torch.ones_like(signal)
        weights = running_weights(resets, self._DECAYS, last_only)
        weights = weights * torch.stack([signal, plain, signal, plain, plain], 1)[:, None]
        own = torch.cat([item, chunk.signal[..., None]], 2).transpose(0, 1)
        terms = torch.cat([before, own], 1)
        return weights, terms, exact_product(weights[:, -1], terms.detach())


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
