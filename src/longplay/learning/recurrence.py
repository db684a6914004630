"""Recurrences over a chunk that can be reset in the middle of it."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn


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
        gates = self.gates(x)
        if len(x) == 1:  # as when served or exported: no loop, and no writing in place
            (r, z, n) = gates.chunk(3, 2)
            (hr, hz, hn) = (state @ self.recurrent).chunk(3, 1)
            return (
                torch.lerp((n + (r + hr).sigmoid() * hn).tanh(), state, (z + hz).sigmoid()) * keep
            )
        return _Scan.apply(gates, self.recurrent, keep, state)


class _Scan(torch.autograd.Function):
    """The loop over time, with its derivative by hand: a third of autograd's small operations.

    Its products write into given tensors, which autocast leaves at full precision.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, keep: Tensor, state: Tensor) -> Tensor:
        width, ctx.dtype = state.shape[1], gates.dtype
        mixed, fresh = (
            part.to(state.dtype, copy=True) for part in gates.split([2 * width, width], 2)
        )
        reset, update = mixed.chunk(2, 2)
        recalled = torch.empty_like(fresh)
        states = state.new_empty(len(gates) + 1, *state.shape)
        w_mixed, w_fresh = weight.split([2 * width, width], 1)
        h = states[0].copy_(state)
        for both, r, z, n, m, k, out in zip(
            mixed, reset, update, fresh, recalled, keep, states[1:], strict=True
        ):
            both.addmm_(h, w_mixed).sigmoid_()
            n.addcmul_(r, torch.mm(h, w_fresh, out=m)).tanh_()
            h = torch.lerp(n, h, z, out=out).mul_(k)
        ctx.save_for_backward(reset, update, fresh, recalled, states, weight, keep)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:
        r, z, n, m, states, weight, keep = ctx.saved_tensors
        before, width, through = states[:-1], r.shape[2], keep * z
        # Each step's derivatives by its three gates, for a unit gradient at its output.
        local = r.new_empty(*r.shape[:2], 3, width)
        d_reset, d_update, d_recalled = local.unbind(2)
        d_fresh = torch.ops.aten.tanh_backward(keep - through, n)
        torch.mul(d_fresh, r, out=d_recalled)
        torch.ops.aten.sigmoid_backward(d_fresh * m, r, grad_input=d_reset)
        torch.ops.aten.sigmoid_backward((before - n).mul_(keep), z, grad_input=d_update)
        total, transposed, d_gates = grads[0].clone(), weight.T.contiguous(), local.flatten(2)
        earlier = [None, *total[:-1].unbind()]
        steps = zip(local, d_gates, total[:, :, None], total, through, earlier, strict=True)
        for by_gate, step, spread, now, kept, previous in reversed(list(steps)):
            by_gate.mul_(spread)
            if previous is not None:
                previous.addcmul_(now, kept).addmm_(step, transposed)
        low = d_gates.to(ctx.dtype)
        d_weight = before.flatten(0, 1).to(ctx.dtype).T @ low.flatten(0, 1)
        torch.mul(d_fresh, total, out=low[..., 2 * width :])
        return low, d_weight, None, None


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
