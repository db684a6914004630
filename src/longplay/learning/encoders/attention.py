"""Causal self-attention over a sliding window."""

import numpy as np
import torch
from torch import Tensor, nn

from longplay.learning.encoders import Encoder, EncoderConfig, Inputs
from longplay.learning.encoders.recent import Carry
from longplay.learning.encoders.recurrence import running_max
from longplay.learning.layers import Dropout, Residual
from longplay.learning.tokens import NEW_USER

HEADS, LAYERS = 2, 2


class SelfAttention(nn.Module):
    """One transformer layer. Positions enter as a learned bias for each distance."""

    def __init__(self, dim: int, reach: int, two_way: bool = False) -> None:
        super().__init__()
        self.norm, self.project = nn.LayerNorm(dim), nn.Linear(dim, 3 * dim)
        self.merge = nn.Sequential(nn.Linear(dim, dim), Dropout())
        with torch.no_grad():  # what is attended to starts out passing through as it is
            self.project.weight[2 * dim :] = torch.eye(dim)
            self.merge[0].weight.copy_(torch.eye(dim) / 2)  # type: ignore[operator]
        self.mlp = Residual(dim)
        slopes = torch.linspace(0.5, 1.5, HEADS)[:, None]
        self.by_distance = nn.Parameter(
            -slopes * torch.arange(-reach * two_way, reach + 1.0).abs().log1p()
        )

    def forward(
        self, x: Tensor, past: Tensor, distance: Tensor, mask: Tensor, answered: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """`x` is (B, L, dim), and `past` the keys and values of the P tokens before it.

        `distance` is (L, P + L). `mask` is (B, 1, L, P + L), and very negative where unseen.
        With `answered`, only so many of the first tokens get an output, and `mask` has one row.
        """
        dim = x.shape[2]
        query, new = self.project(self.norm(x)).split([dim, 2 * dim], 2)
        memory = torch.cat([past.to(new.dtype), new], 1) if past.shape[1] else new
        if answered is not None:
            x, query, distance = x[:, :answered], query[:, :answered], distance[:answered]
        query, key, value = (
            part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in (query, *memory.chunk(2, 2))
        )
        bias = self.by_distance.index_select(1, distance.flatten()).view(HEADS, *distance.shape)
        if self.training:  # the fused form has no quick derivative by the bias
            logits = (query * (dim // HEADS) ** -0.5) @ key.transpose(2, 3) + (mask + bias)
            mixed = logits.softmax(3) @ value
        else:
            mixed = nn.functional.scaled_dot_product_attention(query, key, value, mask + bias)
        return self.mlp(x + self.merge(mixed.transpose(1, 2).flatten(2))), memory


class AttentionEncoder(Encoder):
    """As in SASRec (Kang and McAuley, 2018). It carries the keys and values of the last tokens."""

    usual_dropout = 0.1

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        dim = config.dim
        self.extras = nn.Linear(2, dim)
        self.layers = nn.ModuleList(SelfAttention(dim, config.memory) for _ in range(LAYERS))
        self.norm = nn.LayerNorm(dim)

    def empty(self, rows: int) -> Carry:
        shape = (rows, self.config.memory, 2 * self.config.dim)
        return [torch.zeros(rows, dtype=torch.long), *(torch.zeros(shape) for _ in self.layers)]

    def forward(self, inputs: Inputs, carry: Carry) -> tuple[Tensor, Carry]:
        x, carry = self._attend(inputs, carry, True)
        return self.dropout(self.widened(self.norm(x.transpose(0, 1)))), carry

    def advance(self, inputs: Inputs, carry: Carry) -> Carry:
        return self._attend(inputs, carry, False)[1]

    def recalls_from(self, position: np.ndarray, marker: np.ndarray) -> np.ndarray:
        return position - LAYERS * self.config.memory

    def _attend(self, inputs: Inputs, carry: Carry, to_the_top: bool) -> tuple[Tensor, Carry]:
        """Unless `to_the_top`, the last layer gives only its keys and values."""
        item, signal, is_event = inputs.events()
        reach = self.config.memory
        (length, _) = inputs.chunk.kind.shape
        device = item.device
        x = self.dropout(item * 8) + self.extras(torch.cat([signal / 4, 1 - is_event], 2))
        time = torch.arange(1, length + 1, device=device)[:, None]
        # How many tokens back each token's user began.
        age = time - running_max(torch.where(inputs.chunk.kind == NEW_USER, time, -carry[0]))
        distance = time + reach - 1 - torch.arange(reach + length, device=device)
        unseen = (distance < 0) | (distance > age.T.clamp(max=reach)[:, None, :, None])
        mask, distance = unseen * -1e9, distance.clamp(0, reach)
        x, memories = x.transpose(0, 1), []
        for layer, past in zip(self.layers, carry[1:], strict=True):
            if to_the_top or layer is not self.layers[-1]:
                x, memory = layer(x, past, distance, mask)
            else:
                x, memory = layer(x, past, distance, mask[:, :, :1], answered=1)
            memories.append(memory[:, -reach:])
        return x, [age[-1], *memories]
