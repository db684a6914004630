"""From states to a score for each item."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from longplay.learning.embeddings import EmbeddingTable
from longplay.learning.hardware import exact_product
from longplay.learning.training.sampled_items import EVERY_ITEM, SampledItems
from longplay.learning.trunk import States, Trunk


@dataclass(frozen=True)
class Query:
    """A head's reading of some states, ready to be held against any items."""

    head: ItemHead
    states: States
    vector: Tensor  # (N, dim)
    by_lag: Tensor  # (N, 3, lags) what each trait of a recent item adds, by how long ago it was had

    def __getitem__(self, rows: slice) -> Query:
        return Query(self.head, self.states[rows], self.vector[rows], self.by_lag[rows])

    def over(self, candidates: SampledItems = EVERY_ITEM) -> Tensor:
        """(N, candidates) scores; or (N, M), for states with their own items to be `among`."""
        table, bias, items = self.head.items, self.head.biases(), candidates.items
        bonus = (exact_product(self.by_lag, self.head.lags) * self.states.traits[:, :3]).sum(1)
        if (among := self.states.among) is not None:
            scores = torch.baddbmm(bias[among, None], table(among), self.vector[:, :, None])
            return self.states.add_recent(scores[:, :, 0], bonus)
        if items is None:
            scores = torch.addmm(bias, self.vector, table.all().T)
        else:
            scores = torch.addmm(bias.index_select(0, items), self.vector, table(items).T)
        return candidates.add_at(scores.float(), self.states.recent, bonus)

    def at(self, items: Tensor) -> Tensor:
        """(N,) the score of one item each, at full precision."""
        product = (self.vector * self.head.items(items)).sum(1)
        repeats = (self.by_lag * self.states.repeats_of(items, self.head.lags)).sum((1, 2))
        return product + self.head.biases().index_select(0, items) + repeats


class ItemHead(nn.Module):
    """A dot product with the item's embedding, its bias, and a term for each recent repeat.

    That term depends on the state, on how long ago the item was had, on whether that was in this
    episode, and on its feedback. So a head learns when repeats are wanted and when they are not.
    """

    lags: Tensor

    def __init__(self, trunk: Trunk, items: EmbeddingTable | None = None) -> None:
        super().__init__()
        config = trunk.config
        self.items = items or trunk.items
        self.query = nn.Linear(config.hidden, self.items.embedding_dim)
        self.query.weight.data += torch.eye(config.dim, config.hidden)
        self.bias = nn.Parameter(torch.zeros(self.items.num_embeddings))
        bucket = torch.arange(1, config.memory + 1).log2().ceil().long()  # 1, 2, 3-4, 5-8, ...
        lags = nn.functional.one_hot(bucket).T.float()
        self.register_buffer("lags", torch.cat([lags, torch.ones(1, config.memory)]), False)
        self.repeat = nn.Linear(config.hidden, 3 * len(self.lags))
        nn.init.zeros_(self.repeat.weight), nn.init.zeros_(self.repeat.bias)

    def biases(self) -> Tensor:
        return self.items.unhidden(self.bias)

    def forward(self, states: States) -> Query:
        query, repeat = self.query, self.repeat  # as one product: a small one costs as much
        weight = torch.cat([query.weight, repeat.weight])
        bias = torch.cat([query.bias, repeat.bias])
        both = nn.functional.linear(states.hidden, weight, bias).float()
        vector, by_lag = both.split([query.out_features, repeat.out_features], 1)
        return Query(self, states, vector, by_lag.unflatten(1, (3, -1)))


class StateHead(nn.Linear):
    """One number per state, at full precision."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__(trunk.config.hidden, 1)

    def forward(self, input: States) -> Tensor:  # type: ignore[override]
        return torch.addmv(self.bias, input.hidden.float(), self.weight.view(-1))


class QHead(nn.Module):
    """Q(s, a) as a value for the state plus an advantage for the item."""

    def __init__(self, trunk: Trunk, items: EmbeddingTable | None = None) -> None:
        super().__init__()
        self.value, self.advantage = StateHead(trunk), ItemHead(trunk, items)

    def forward(self, states: States, items: Tensor) -> Tensor:
        return self.value(states) + self.advantage(states).at(items)

    def over(self, states: States, candidates: SampledItems = EVERY_ITEM) -> Tensor:
        return self.advantage(states).over(candidates).add_(self.value(states)[:, None])
