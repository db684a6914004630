"""Small layers that the networks share."""

from functools import cache

import torch
from torch import Tensor, nn

_RING = 1 << 14


class Dropout(nn.Module):
    """Each row's mask is a random stretch of one long mask: far faster than a draw for each value."""

    def __init__(self, rate: float = 0.0) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        masks = _masks(self.rate, x.shape[-1], x.dtype, x.device)
        rows = torch.randint(len(masks), (x.shape[:-1].numel(),), device=x.device)
        return x * masks.index_select(0, rows).view(x.shape)


@cache
def _masks(rate: float, width: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """(stretches, width), overlapping round a ring, so that every column has a mean of 1."""
    kept = torch.randperm(_RING, generator=torch.Generator().manual_seed(0)) >= rate * _RING
    ring = (kept / kept.float().mean()).to(device, dtype)
    return ring.repeat(2 + width // _RING).unfold(0, width, 1)[:_RING]


class Residual(nn.Module):
    """x + MLP(x)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, width),
            nn.GELU(),
            Dropout(),
            nn.Linear(width, width),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.mlp(x)
