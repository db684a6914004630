"""Small layers that the networks share."""

import torch
from torch import Tensor, nn

from longplay.mdp.items import ItemInfo

_SPARSE_FROM = 16_000  # rows; past this, an update touches only the rows that its batch used


class Table(nn.Embedding):
    """Embeddings for users or items."""

    def __init__(self, rows: int, dim: int, std: float) -> None:
        super().__init__(rows, dim, _weight=torch.randn(rows, dim) * std)

    def forward(self, input: Tensor) -> Tensor:
        if self.num_embeddings >= _SPARSE_FROM and not self.weight.is_cuda:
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
    """Dropout from one random byte per value: ten times as fast as PyTorch's own on a CPU."""

    def __init__(self, rate: float = 0.0) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        level = round(self.rate * 256)
        if not self.training or not level:
            return x
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: x.numel()].view(x.shape)
        # 0 or 1 by arithmetic: casting booleans to floats is the slow part.
        kept = noise.to(x.dtype).sub_(level - 1).clamp_(0, 1)
        return x * kept.mul_(256 / (256 - level))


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
