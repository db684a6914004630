"""Embedding tables."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from longplay.compiled import kernel
from longplay.mdp.items import ItemInfo

_SPARSE_FROM = 16_000  # rows; past this, an update touches only the rows that its batch used


class Table(nn.Embedding):
    """Embeddings for users or items."""

    def __init__(self, rows: int, dim: int, std: float) -> None:
        super().__init__(rows, dim, _weight=torch.randn(rows, dim) * std)

    def forward(self, input: Tensor) -> Tensor:
        if self.num_embeddings >= _SPARSE_FROM and self.weight.is_cpu:
            return nn.functional.embedding(input, self.weight, sparse=True)
        return look_up(self.weight, input.flatten()).unflatten(0, input.shape)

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
        own = (part.index_select(0, input.flatten()) for part in (self.labels, self.strengths))
        return super().forward(input) + look_up(self.by_label, *own).unflatten(0, input.shape)

    def all(self) -> Tensor:
        if self.cache is not None:
            return self.cache
        whole = self.weight + look_up(self.by_label, self.labels, self.strengths)
        self.cache = whole.detach() if self.frozen else None
        return whole

    def hold(self, frozen: bool) -> None:
        self.frozen = frozen
        self.cache = None


def look_up(table: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """(N,) `rows` of a table; or, with (N, k) of them, their sums by `weights`."""
    if isinstance(table, nn.Parameter) and table.is_cpu and torch.is_grad_enabled():
        return _LookUp.apply(table, rows, weights)
    if weights is None:
        return table.index_select(0, rows)
    return nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)


class _LookUp(torch.autograd.Function):
    """Adds its gradient straight to the table's own.

    Autograd would fill and add a whole table for each lookup, and sort the rows of the sums.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor | None) -> Tensor:
        ctx.inputs = table, rows, weights
        return look_up(table.detach(), rows, weights)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, None, None]:
        table, rows, weights = ctx.inputs
        if table.grad is None:
            table.grad = torch.zeros_like(table)
        if weights is None:
            table.grad.index_add_(0, rows, grads[0])
        else:
            _add_weighted(*(x.numpy() for x in (table.grad, rows, weights, grads[0].contiguous())))
        return None, None, None


@kernel
def _add_weighted(
    table: np.ndarray, rows: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    for n in range(len(values)):
        for slot in range(rows.shape[1]):
            weight, row = weights[n, slot], table[rows[n, slot]]
            if weight != 0:  # most are padding
                for j in range(len(row)):
                    row[j] += weight * values[n, j]
