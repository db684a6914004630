"""Embedding tables."""

import numpy as np
import torch
from torch import Tensor, nn

from longplay.mdp.policy import Domain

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

    def begin_update(self, hidden_ids: float) -> None:
        """Until the next, a random share of the items are known by their descriptions alone."""

    def unhidden(self, biases: Tensor) -> Tensor:
        """One for each item, with 0 for those whose ids are hidden."""
        return biases


class DescribedTable(EmbeddingTable):
    """Item embeddings that add those of the item's labels, words and vectors to its own."""

    labels: Tensor
    strengths: Tensor
    words: Tensor
    word_weights: Tensor
    vectors: Tensor
    cache: Tensor | None

    def __init__(self, domain: Domain, dim: int, std: float) -> None:
        super().__init__(domain.n_items, dim, std)
        info, n_seen = domain.items, domain.n_items - domain.items.n_cold
        arrays: dict[str, np.ndarray] = {}
        self.by_label = self.by_word = self.by_vector = None
        if info.has_labels:
            self.by_label = nn.Parameter(torch.randn(len(info.names), dim) * std / 2)
            arrays |= {"labels": info.labels, "strengths": info.weights}
        if n_words := info.text.vocabulary.n_shared:
            self.by_word = nn.Parameter(torch.zeros(n_words, dim))
            arrays["words"], arrays["word_weights"] = info.text.shared_words()
        if len(info.text.dimensions):
            self.by_vector = nn.Parameter(torch.zeros(len(info.text.dimensions), dim))
            arrays["vectors"] = info.text.dense(n_seen)
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array), persistent=False)
        #: While ids are being hidden: 0 for each item that is, and 1 for the rest.
        self.shown: Tensor | None = None
        #: In an update: what has been looked up, since each head asks for the logged items.
        self.looked_up: dict[Tensor, Tensor] | None = None
        self.hold(False)

    def forward(self, input: Tensor) -> Tensor:
        if self.cache is not None:
            return self.cache[input]
        kept = self.looked_up if self.looked_up is not None and torch.is_grad_enabled() else {}
        if input not in kept:
            items = input.flatten()
            kept[input] = self._described(super().forward(items), items).unflatten(0, input.shape)
        return kept[input]

    def all(self) -> Tensor:
        if self.cache is not None:
            return self.cache
        whole = self._described(self.weight, None)
        self.cache = whole.detach() if self.frozen else None
        return whole

    def hold(self, frozen: bool) -> None:
        self.frozen = frozen
        self.cache = self.shown = self.looked_up = None

    def begin_update(self, hidden_ids: float) -> None:
        self.looked_up = {}
        if hidden_ids:
            self.shown = torch.rand(self.num_embeddings, device=self.weight.device).ge_(hidden_ids)

    def unhidden(self, biases: Tensor) -> Tensor:
        return biases if self.shown is None else biases * self.shown

    def _described(self, own: Tensor, items: Tensor | None) -> Tensor:
        """The whole embeddings of `items`, or of all, from their `own` parts."""

        def rows(table: Tensor) -> Tensor:
            return table if items is None else table.index_select(0, items)

        whole = own if self.shown is None else own * rows(self.shown)[:, None]
        if self.by_label is not None:
            whole = whole + weighted_sums(self.by_label, rows(self.labels), rows(self.strengths))
        if self.by_word is not None:
            whole = whole + weighted_sums(self.by_word, rows(self.words), rows(self.word_weights))
        if self.by_vector is not None:
            whole = whole + rows(self.vectors) @ self.by_vector
        return whole


def weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """(N, dim) sums of a table's (N, k) `rows`."""
    return nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)
