"""Recurrences over a chunk that can be reset in the middle of it."""

from functools import cache

import torch
from torch import Tensor, nn

from longplay.learning.hardware import exact_product


class GRU(nn.Module):
    """A GRU (Cho et al., 2014) whose state is zero wherever `keep` is."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.gates = nn.Linear(inputs, 3 * width)
        self.recurrent = nn.Parameter(torch.randn(width, 3 * width) / (2 * width**0.5))
        with torch.no_grad():  # update gates start out remembering for 2 to 20 steps
            self.gates.bias[width : 2 * width] = torch.linspace(0, 3, width)

    def forward(self, x: Tensor, keep: Tensor, state: Tensor) -> Tensor:
        """(L, B, inputs), (L, B, 1) and (B, width) to (L, B, width)."""
        if not self.training and x.is_cpu and len(x) > 2 and keep[1:].all():
            # With no reset to come, PyTorch's own loop does the rest, and sooner.
            bias = self.gates.bias
            first = self(x[:1], keep[:1], state) if keep[0].any() else torch.zeros_like(state)[None]
            weights = [self.gates.weight, self.recurrent.T, bias, torch.zeros_like(bias)]
            rest, _ = torch.gru(x[1:], first, weights, True, 1, 0.0, False, False, False)
            return torch.cat([first, rest])
        states = []
        for gates, kept in zip(self.gates(x).float(), keep, strict=True):
            r, z, n = gates.chunk(3, 1)
            hr, hz, hn = exact_product(state, self.recurrent).chunk(3, 1)
            fresh = n.addcmul((r + hr).sigmoid(), hn).tanh()
            states.append(state := torch.lerp(fresh, state, (z + hz).sigmoid()) * kept)
        return torch.stack(states)


def running_max(x: Tensor) -> Tensor:
    """Along time. ONNX has no such operation, and exports only the single step."""
    return x if len(x) == 1 else x.cummax(0).values


def running_weights(reset: Tensor, decays: tuple[float, ...], last_only: bool = False) -> Tensor:
    """K running sums, s[t] = x[t] + decay * s[t - 1], as weights on their K carried values and on x.

    A sum starts afresh where `reset`, which is (B, K, L). The weights are (B, L or 1, K, K + L).

    >>> running_weights(torch.tensor([[[False, True, False]]]), (0.5,))[0, :, 0].tolist()
    [[0.5, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, 0.5, 1.0]]
    """
    size, length = reset.shape[1:]
    segment = reset.float().cumsum(2)
    own = segment[:, :, -1:] if last_only else segment
    source = torch.constant_pad_nd(segment, (size, 0))[:, None]
    unbroken = (source - (own.transpose(1, 2)[..., None] - 1)).clamp_(0, 1)
    fading = _fading.__wrapped__ if torch.compiler.is_exporting() else _fading
    return unbroken.mul_(fading(decays, length, own.shape[2], reset.device))


@cache  # without a limit, since a CUDA graph goes on reading what it captured
def _fading(decays: tuple[float, ...], length: int, last: int, device: torch.device) -> Tensor:
    """`running_weights` of the `last` tokens, with no reset."""
    size, decay = len(decays), torch.tensor(decays)[:, None]
    lag = torch.arange(length - last, length)[:, None, None] - torch.arange(-1, length)
    weights = decay ** lag.clamp(min=0) * (lag >= 0)
    weights = weights * (weights > 1e-12)  # or products would be denormal, and slow
    return torch.cat([weights[..., :1] * torch.eye(size), weights[..., 1:]], 2).to(device)
