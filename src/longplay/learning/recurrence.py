"""Recurrences over a chunk that can be reset in the middle of it."""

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
        gates = self.gates(x).float()
        if torch.compiler.is_exporting():  # one step, with no writing in place
            (r, z, n) = gates.chunk(3, 2)
            (hr, hz, hn) = (state @ self.recurrent).chunk(3, 1)
            return (
                torch.lerp((n + (r + hr).sigmoid() * hn).tanh(), state, (z + hz).sigmoid()) * keep
            )
        with torch.autocast(x.device.type, enabled=False):
            return _Scan.apply(gates, self.recurrent, keep, state)


class _Scan(torch.autograd.Function):
    """The loop over time, with its derivative by hand: a third of autograd's small operations."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, weight: Tensor, keep: Tensor, state: Tensor) -> Tensor:
        width = state.shape[1]
        mixed, fresh = gates[..., : 2 * width].clone(), gates[..., 2 * width :].clone()
        reset, update = mixed[..., :width], mixed[..., width:]
        recalled = torch.empty_like(fresh)
        states = state.new_empty(len(gates) + 1, *state.shape)
        w_mixed = weight[:, : 2 * width].contiguous()
        w_fresh = weight[:, 2 * width :].contiguous()
        states[0] = state
        steps = zip(mixed, reset, update, fresh, recalled, keep, states, states[1:], strict=False)
        for both, r, z, n, m, k, h, out in steps:
            both.addmm_(h, w_mixed).sigmoid_()
            n.addcmul_(r, torch.mm(h, w_fresh, out=m)).tanh_()
            torch.lerp(n, h, z, out=out).mul_(k)
        ctx.save_for_backward(reset, update, fresh, recalled, states, weight, keep)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None, None]:
        r, z, n, m, states, weight, keep = ctx.saved_tensors
        before, width = states[:-1], r.shape[2]
        # Each step's derivatives by its three gates, for a unit gradient at its output.
        d_fresh = keep * (1 - z) * (1 - n * n)
        d_recalled = d_fresh * r
        d_update = keep * (before - n) * z * (1 - z)
        local = torch.stack([d_recalled * m * (1 - r), d_update, d_recalled], 2)
        total, through, transposed = grads[0].clone(), keep * z, weight.T.contiguous()
        for t in range(len(total) - 1, -1, -1):
            now = total[t]
            step = local[t].mul_(now[:, None]).flatten(1)
            if t:
                total[t - 1].addcmul_(now, through[t]).addmm_(step, transposed)
        d_gates = local.flatten(2)
        d_weight = before.flatten(0, 1).T @ d_gates.flatten(0, 1)
        torch.mul(d_fresh, total, out=d_gates[..., 2 * width :])
        return d_gates, d_weight, None, None


def running_max(x: Tensor) -> Tensor:
    """Along time. ONNX has no such operation, and exports only the single step."""
    return x if len(x) == 1 else x.cummax(0).values


def running_sum(x: Tensor, reset: Tensor, before: Tensor, decay: float = 1.0) -> Tensor:
    """s[t] = x[t] + decay * s[t - 1], or x[t] alone where `reset`. `before` is s[-1].

    >>> x, reset = torch.ones(3, 1, 1), torch.tensor([[False], [True], [False]])
    >>> running_sum(x, reset, before=torch.tensor([[4.0]]), decay=0.5).flatten().tolist()
    [3.0, 1.0, 1.5]
    """
    if len(x) == 1:
        return torch.addcmul(x, before, ~reset[..., None] * decay)
    time = torch.arange(len(x), device=x.device)
    segment = reset.cumsum(0).T  # (B, L)
    weights = (decay ** (time[:, None] - time).clamp(min=0)).tril()
    weights = weights * (segment[:, :, None] == segment[:, None, :])  # (B, L, L)
    carried = (segment.T == 0) * decay ** (time[:, None] + 1)
    inside = torch.bmm(weights, x.transpose(0, 1)).transpose(0, 1)
    return torch.addcmul(inside, carried[..., None], before)
