"""The encoder that RL models use by default."""

import numpy as np
import torch
from torch import Tensor, nn

from longplay.learning.encoders import Encoder, EncoderConfig, Inputs
from longplay.learning.encoders.recent import Carry
from longplay.learning.encoders.recurrence import GRU, running_weights
from longplay.learning.hardware import exact_product
from longplay.learning.tokens import EVENT, NEW_USER, Chunk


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
