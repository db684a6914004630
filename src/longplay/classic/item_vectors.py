"""Item vectors whose dot products say which items are alike."""

import numpy as np
from scipy import sparse

from longplay.classic.svd import truncated_svd

_TASTES, _FEATURES = 64, 32  # dimensions
_PAGES, _SHOWN, _RIVALS = 4000, 10, 100  # sampled, each with its top 10 and those next in line
_MOST_PAGES = 0.02  # the share of them that one item may be on
_SHRINK, _ROUNDS = 0.97, 100
_NOISE = 0.5  # the length of a bare item's random features
_CELLS = 1 << 23  # scored at a time


def item_vectors(likes: sparse.csr_array, features: sparse.csr_array) -> np.ndarray:
    """(items, dimensions), from (users, items) likes and (features, items) weights of length 1.

    Features count as much as a rare item's likes do. So they decide for new and rare items, and
    hardly matter for the rest.
    """
    tastes, described = _tastes(likes), np.zeros((likes.shape[1], _FEATURES))
    if features.nnz:
        values, directions = truncated_svd(features, _FEATURES, 0, least=_FEATURES)
        described[:, : len(values)] = _unit(directions.T * values)
    # Items that are the same in all that is known of them would otherwise all have the same list.
    bare = ~described.any(1)
    described[bare] = _NOISE * _unit(np.random.default_rng(0).normal(size=(bare.sum(), _FEATURES)))
    lengths = np.linalg.norm(tastes, axis=1)
    rare = np.quantile(lengths[lengths > 1e-6], 0.25) if lengths.max() > 1e-6 else 1
    vectors = np.hstack([tastes, rare * described], dtype=np.float32).copy()
    vectors *= _hub_scales(vectors, likes.sum(0))[:, None]
    return vectors


def _tastes(likes: sparse.csr_array) -> np.ndarray:
    """Dot products are the weights of a ridge regression of each item on all, at a low rank.

    That is X'X (X'X + penalty)^-1, with the last eigenvalue that is kept as the penalty.
    """
    weight = likes.sum(1).clip(1) ** -0.25  # one who likes everything says little of any pair
    values, vectors = truncated_svd(sparse.csr_array(likes * weight[:, None]), _TASTES, 0)
    return vectors.T * (values / np.hypot(values, values.min()).clip(1e-9))


def _unit(rows: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 1e-6, lengths, np.inf)


def _hub_scales(vectors: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """What to shorten each vector by, so that no best-seller is alike to everything.

    Pages are sampled twice, evenly and by their visits, and the limit holds for both samples.
    """
    n_items, rng = len(vectors), np.random.default_rng(0)
    scales = np.ones(n_items, np.float32)
    if n_items <= _RIVALS or not visits.any():
        return scales
    visited = rng.choice(n_items, _PAGES, p=visits.astype(float) / visits.sum(dtype=float))
    even = np.resize(rng.permutation(n_items), _PAGES)
    pages, which = np.unique(np.concatenate([even, visited]), return_inverse=True)
    rivals, scores = _nearest(vectors, pages)
    most = _PAGES * max(_MOST_PAGES, 2 * _SHOWN / n_items)
    for _ in range(_ROUNDS):
        top = np.argpartition(-scores * scales[rivals], _SHOWN)[:, :_SHOWN]
        shown = np.take_along_axis(rivals, top, 1)[which].reshape(2, -1)
        hubs = np.maximum(*(np.bincount(each, minlength=n_items) for each in shown)) > most
        if not hubs.any():
            break
        scales[hubs] *= _SHRINK
    return scales


def _nearest(vectors: np.ndarray, pages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each page's rivals, and their scores."""
    rivals, scores = [], []
    for own in np.array_split(pages, 1 + len(pages) * len(vectors) // _CELLS):
        products = vectors[own] @ vectors.T
        products[np.arange(len(own)), own] = -np.inf
        rivals.append(np.argpartition(products, -_RIVALS)[:, -_RIVALS:].copy())
        scores.append(np.take_along_axis(products, rivals[-1], 1))
    return np.vstack(rivals), np.vstack(scores)
