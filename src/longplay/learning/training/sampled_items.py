"""The items that an update scores: all of them, or a weighted sample of a large catalogue."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

_EXCLUDED = -1e4


@dataclass(frozen=True)
class SampledItems:
    #: (M,) distinct items; None for the whole catalogue, in order.
    items: Tensor | None = None
    #: (M,) minus the log of each one's chance of being drawn.
    correction: Tensor | None = None
    #: (n_items,) each item's column, or -1.
    columns: Tensor | None = None

    @classmethod
    def first(cls, count: int, n_items: int, device: torch.device) -> SampledItems:
        index = torch.arange(n_items, device=device)
        return cls(index[:count], None, torch.where(index < count, index, -1))

    def best(self, scores: Tensor) -> Tensor:
        """Each row's highest-scoring item."""
        if scores.is_cpu:  # NumPy's is five times as fast
            columns = torch.from_numpy(scores.detach().numpy().argmax(1))
        else:
            columns = scores.argmax(1)
        return columns if self.items is None else self.items.index_select(0, columns)

    def add_at(self, scores: Tensor, items: Tensor, values: Tensor) -> Tensor:
        """In place, add `values` to each row's scores for `items`, where those are candidates."""
        if self.columns is None:
            return scores.scatter_add_(1, items, values)
        columns = self.columns.take(items)
        return scores.scatter_add_(1, columns.clamp(min=0), values * (columns >= 0))

    def column_of(self, items: Tensor) -> Tensor:
        return items if self.columns is None else self.columns.take(items)

    def corrected(self, scores: Tensor) -> Tensor:
        """Scores whose softmax weights each candidate for the items that it stands for."""
        return scores if self.correction is None else scores + self.correction

    def gap(self, scores: Tensor, logged: Tensor, action: Tensor) -> Tensor:
        """logsumexp over the catalogue, minus the `logged` score of each row's `action`.

        That is both the cross-entropy and CQL's penalty. The action counts once, exactly; the
        sample stands for the other items. `scores` may go on past the last action's row.
        """
        others = _LogSumExpOfOthers.apply(scores, action, self)
        return torch.nn.functional.softplus(others - logged)


EVERY_ITEM = SampledItems()


class _LogSumExpOfOthers(torch.autograd.Function):
    """Keeps the softmax as its own gradient, which halves the passes over the scores.

    Against autograd's, that saves up to a fifth of `train`'s time.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, action: Tensor, candidates: SampledItems) -> Tensor:
        ctx.spare_rows = len(scores) - len(action)
        corrected = candidates.corrected(scores.data)
        column = candidates.column_of(action)[:, None]
        place = column.clamp(min=0)
        kept = corrected.gather(1, place)
        corrected.scatter_(1, place, kept.masked_fill(column >= 0, _EXCLUDED))
        softmax, most = corrected.softmax(1), corrected.amax(1)
        if candidates.correction is None:  # they are the caller's own
            corrected.scatter_(1, place, kept)
        ctx.save_for_backward(softmax)
        return most.sub_(softmax.amax(1).log_())[: len(action)]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        grad = torch.constant_pad_nd(grads[0], (0, ctx.spare_rows))
        return ctx.saved_tensors[0].mul_(grad[:, None]), None, None


class Sampler:
    """Draws `size` distinct items, the common ones more often, by systematic sampling."""

    def __init__(self, counts: np.ndarray, size: int, n_items: int, device: torch.device) -> None:
        self.size, self.weights = size, (counts + 1.0) ** 0.5
        self.order = torch.empty(len(counts), dtype=torch.long, device=device)
        self.edges = torch.empty(len(counts), dtype=torch.float64, device=device)
        self.correction = torch.empty(len(counts), device=device)
        self.columns = torch.empty(n_items, dtype=torch.long, device=device)
        self.steps = torch.arange(size, device=device)
        self.keep(np.empty(0, np.int64))

    def keep(self, top_items: np.ndarray) -> None:
        """Put these in every sample from now on, so that a sampled maximum is not biased low."""
        certain = np.zeros(len(self.weights), bool)
        certain[top_items[top_items < len(certain)]] = True
        while True:
            scale = (self.size - certain.sum()) / self.weights[~certain].sum()
            chance = np.where(certain, 1.0, self.weights * scale)
            if chance.max() <= 1:
                break
            certain |= chance > 1
        self.order.copy_(order := torch.randperm(len(chance)))
        self.edges.copy_(torch.from_numpy(chance)[order].cumsum(0))
        self.correction.copy_(torch.from_numpy(-np.log(chance)))

    def draw(self) -> SampledItems:
        offset = torch.rand(1, dtype=torch.float64, device=self.edges.device)
        places = torch.searchsorted(self.edges, self.steps + offset)
        items = self.order.index_select(0, places.clamp_(max=len(self.order) - 1))
        columns = self.columns.fill_(-1).index_copy_(0, items, self.steps)
        return SampledItems(items, self.correction.index_select(0, items), columns)
