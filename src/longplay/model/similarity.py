"""Items that are alike, for any model: by the events and the features that it holds."""

import numpy as np
from scipy import sparse

from longplay.classic.item_vectors import item_vectors
from longplay.mdp.items import ItemInfo
from longplay.mdp.policy import FEW_ROWS, batches
from longplay.selection.choices import Choices
from longplay.selection.selector import Lists, Selector

_NOT_LIKED = 1 / 3  # to have taken an item still tells of one's interests


def vectors_of(
    user: np.ndarray, item: np.ndarray, liked: np.ndarray, info: ItemInfo, n_items: int
) -> np.ndarray:
    """(items, dimensions), from the events in which users took items."""
    known = item < n_items
    places, shape = (user[known], item[known]), (user.max(initial=0) + 1, n_items)
    weights = np.where(liked[known], 1, _NOT_LIKED).astype(np.float32)
    likes = sparse.csr_array((weights, places), shape).minimum(1)
    return item_vectors(likes, info.matrix(n_items).T.tocsr())


def similar_lists(vectors: np.ndarray, items: np.ndarray, selector: Selector, k: int) -> Lists:
    """For each of `items`, the `k` others with the largest dot products."""
    found = []
    for batch in batches(len(items), len(vectors), least=FEW_ROWS):
        own = items[batch]
        barred = np.zeros((len(own), len(vectors)), bool)
        if selector.allowed is not None:
            barred[:] = ~selector.allowed
        barred[np.arange(len(own)), own] = True
        found.append(selector.lists(vectors[own] @ vectors.T, Choices(barred), k, own))
    return Lists.joined(found)
