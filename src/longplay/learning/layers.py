"""Small layers that the networks share."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout from uniform draws. On a CPU, `nn.Dropout`'s Bernoulli draws are slower."""

    def __init__(self, rate: float = 0.0) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return x
        kept = torch.rand(x.shape, device=x.device).ge_(self.rate)
        return x * kept.div_(1 - self.rate).to(x.dtype)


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
