"""Start a network from an earlier one's weights, whose users, items and labels are fewer."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from longplay.datasets.ids import IdMap
from longplay.learning.embeddings import DescribedTable, EmbeddingTable
from longplay.learning.heads import ItemHead
from longplay.learning.network import Network
from longplay.mdp.policy import Domain


@torch.no_grad()
def inherit(network: Network, earlier: Network) -> None:
    """Rows go by their raw ids. A new item starts with the old ones' median bias."""
    old, kinds = earlier.state_dict(), _row_kinds(network)
    keys, old_keys = _keys(network.domain), _keys(earlier.domain)
    for name, weight in network.named_parameters():
        if name not in old:  # the labels of items that had none
            continue
        source = old[name].to(weight.device)
        if (kind := kinds.get(weight)) is None:
            weight.copy_(source)
            continue
        index = IdMap(old_keys[kind]).indices(keys[kind])
        if kind == "users":  # the first row is that of all unknown users
            index = np.append(0, index + (index >= 0))
        rows = torch.from_numpy(index).to(weight.device)
        if weight.ndim == 1:
            weight.fill_(source.median())
        weight[rows >= 0] = source[rows[rows >= 0]]


def _row_kinds(network: Network) -> dict[Tensor, str]:
    """What the rows of each table stand for."""
    trunk, kinds = network.trunk, dict[Tensor, str]()
    for module in network.modules():
        if isinstance(module, EmbeddingTable):
            kinds[module.weight] = "users" if module is trunk.users else "items"
        if isinstance(module, DescribedTable):
            tables = {
                "labels": module.by_label,
                "words": module.by_word,
                "vectors": module.by_vector,
            }
            kinds |= {table: kind for kind, table in tables.items() if table is not None}
        if isinstance(module, ItemHead):
            kinds[module.bias] = "items"
    return kinds | ({trunk.context.values: "context"} if trunk.context else {})


def _keys(domain: Domain) -> dict[str, pl.Series]:
    text = domain.items.text
    sizes = [feature.size for feature in domain.rules.context_features]
    codes = [f"{feature} {code}" for feature, size in enumerate(sizes) for code in np.arange(size)]
    return {
        "items": domain.item_ids,
        "users": domain.user_ids,
        "labels": domain.items.names,
        "words": text.vocabulary.words[: text.vocabulary.n_shared],
        "vectors": text.dimensions,
        "context": pl.Series(codes, dtype=pl.String),
    }
