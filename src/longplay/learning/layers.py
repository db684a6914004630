"""Small layers that the networks share."""

from functools import cache

import torch
from torch import Tensor, nn

from longplay.mdp.items import ItemInfo

_SPARSE_FROM = 16_000  # rows; past this, an update touches only the rows that its batch used
_RING = 1 << 14


class Table(nn.Embedding):
    """Embeddings for users or items."""

    def __init__(self, rows: int, dim: int, std: float) -> None:
        super().__init__(rows, dim, _weight=torch.randn(rows, dim) * std)

    def forward(self, input: Tensor) -> Tensor:
        if self.num_embeddings >= _SPARSE_FROM and self.weight.is_cpu:
            return nn.functional.embedding(input, self.weight, sparse=True)
        return self.weight.index_select(0, input.flatten()).unflatten(0, input.shape)

    def all(self) -> Tensor:
        return self.weight

    def hold(self, frozen: bool) -> None:
        """Say whether the weights will stay as they are."""


class LabelledTable(Table):
    """Item embeddings that add those of the item's features and tags to its own."""

    labels: Tensor
    strengths: Tensor
    cache: Tensor | None

    def __init__(self, info: ItemInfo, dim: int, std: float) -> None:
        super().__init__(len(info.labels), dim, std)
        self.by_label = nn.Parameter(torch.randn(len(info.names), dim) * std / 2)
        self.register_buffer("labels", torch.tensor(info.labels), persistent=False)
        self.register_buffer("strengths", torch.tensor(info.weights), persistent=False)
        self.hold(False)

    def forward(self, input: Tensor) -> Tensor:
        if self.cache is not None:
            return self.cache[input]
        return super().forward(input) + self._described(input.flatten()).unflatten(0, input.shape)

    def all(self) -> Tensor:
        whole = self.weight + self._described(slice(None)) if self.cache is None else self.cache
        self.cache = whole.detach() if self.frozen else None
        return whole

    def hold(self, frozen: bool) -> None:
        self.frozen = frozen
        self.cache = None

    def _described(self, items: Tensor | slice) -> Tensor:
        labels, strengths = self.labels[items], self.strengths[items]
        return nn.functional.embedding_bag(
            labels, self.by_label, mode="sum", per_sample_weights=strengths
        )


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
