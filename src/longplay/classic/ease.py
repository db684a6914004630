"""EASE (Steck, 2019): item-to-item weights B = I - P / diag(P), where P = (X'X + reg I)^-1."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from longplay.classic.matrix import Rows
from longplay.classic.similarity import dense_product, dense_times


def regularised_inverse(matrix: sparse.csr_array, reg: float) -> np.ndarray:
    """(matrix @ matrix.T + reg I)^-1, by Cholesky, in one square's memory and a little more."""
    size = matrix.shape[0]
    gram = dense_product(Rows.from_sparse(matrix), Rows.from_sparse(matrix.T), size)
    gram.flat[:: size + 1] += reg
    factor, _ = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
    inverse = lapack.spotri(factor, overwrite_c=True)[0].T  # only its lower triangle is filled
    for begin in range(0, size, 512):
        block = slice(begin, begin + 512)
        inverse[block, block] = (
            np.tril(inverse[block, block]) + np.tril(inverse[block, block], -1).T
        )
        inverse[block, block.stop :] = inverse[block.stop :, block].T
    return inverse


def item_weights(x: sparse.csr_array, reg: float) -> np.ndarray:
    """B itself: (items, items). Whichever side's square is smaller is the one inverted."""
    if x.shape[0] < x.shape[1]:
        weights = dense_times(Rows.from_sparse(x.T), user_weights(x, reg)[0])
    else:
        weights = regularised_inverse(x.T.tocsr(), reg)
        weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    return weights


def user_weights(x: sparse.csr_array, reg: float) -> tuple[np.ndarray, np.ndarray]:
    """M (users, items) and d (items,) such that B = X'M - diag(d), for fewer users than items.

    By Woodbury's identity, reg P = I - X'(XX' + reg I)^-1 X, so only a users' square is inverted.
    """
    by_item = Rows.from_sparse(x.T)
    solved = dense_times(by_item, regularised_inverse(x, reg))
    own = np.bincount(by_item.row, by_item.value * solved[by_item.row, by_item.column], x.shape[1])
    solved /= (1 - own).astype(np.float32)[:, None]
    return np.ascontiguousarray(solved.T), (own / (1 - own)).astype(np.float32)
