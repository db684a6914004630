"""Embedding tables."""

import torch
from torch import Tensor, nn

from longplay.mdp.items import ItemInfo

_SPARSE_FROM = 16_000  # rows


class EmbeddingTable(nn.Embedding):
    """Embeddings for users or items."""

    def __init__(self, rows: int, dim: int, std: float) -> None:
        super().__init__(rows, dim, _weight=torch.randn(rows, dim) * std)

    @property
    def is_large(self) -> bool:
        """Whether an update changes only the rows that have a gradient, on any device."""
        return self.num_embeddings >= _SPARSE_FROM

    def forward(self, input: Tensor) -> Tensor:
        if self.is_large and self.weight.is_cpu:  # a CUDA graph needs gradients of a fixed shape
            return nn.functional.embedding(input, self.weight, sparse=True)
        return self.weight.index_select(0, input.flatten()).unflatten(0, input.shape)

    def all(self) -> Tensor:
        return self.weight

    def hold(self, frozen: bool) -> None:
        """Say whether the weights will stay as they are."""


class LabelledTable(EmbeddingTable):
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
        own = (part.index_select(0, input.flatten()) for part in (self.labels, self.strengths))
        described = weighted_sums(self.by_label, *own).unflatten(0, input.shape)
        return super().forward(input) + described

    def all(self) -> Tensor:
        if self.cache is not None:
            return self.cache
        whole = self.weight + weighted_sums(self.by_label, self.labels, self.strengths)
        self.cache = whole.detach() if self.frozen else None
        return whole

    def hold(self, frozen: bool) -> None:
        self.frozen = frozen
        self.cache = None


def weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """(N, dim) sums of a table's (N, k) `rows`."""
    return nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)
