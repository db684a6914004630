"""EASE (Steck, 2019): item-to-item weights B = I - P / diag(P), where P = (X'X + reg I)^-1."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from longplay.classic.matrix import Rows
from longplay.classic.similarity import dense_product, dense_times
from longplay.errors import LongplayError

_WORST_SINGLE = 1e6  # condition number up to which single precision gives scores to 0.01 or better


def regularised_inverse(matrix: sparse.csr_array, reg: float) -> np.ndarray:
    """(matrix @ matrix.T + reg I)^-1, by Cholesky, in one square's memory and a little more.

    It is in double precision if `reg` is so small beside the counts that single would lose it.
    """
    size = matrix.shape[0]
    gram = dense_product(Rows.from_sparse(matrix), Rows.from_sparse(matrix.T), size)
    if gram.sum(1).max(initial=0) > _WORST_SINGLE * reg:  # no eigenvalue is above a row's sum
        gram = gram.astype(float)
    gram.flat[:: size + 1] += reg
    potrf, potri = lapack.get_lapack_funcs(("potrf", "potri"), dtype=gram.dtype)
    factor, info = potrf(gram.T, overwrite_a=True, clean=False)
    if not info:
        factor, info = potri(factor, overwrite_c=True)
    if info:
        raise LongplayError(
            f"ease cannot invert this log's matrix of co-occurrences with reg={reg:g}. "
            "Raise --set reg."
        )
    inverse = factor.T  # only its lower triangle is filled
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
    return weights.astype(np.float32, copy=False)


def user_weights(x: sparse.csr_array, reg: float) -> tuple[np.ndarray, np.ndarray]:
    """M (users, items) and d (items,) such that B = X'M - diag(d), for fewer users than items.

    By Woodbury's identity, reg P = I - X'(XX' + reg I)^-1 X, so only a users' square is inverted.
    """
    by_item = Rows.from_sparse(x.T)
    solved = dense_times(by_item, regularised_inverse(x, reg))
    own = np.bincount(by_item.row, by_item.value * solved[by_item.row, by_item.column], x.shape[1])
    solved /= (1 - own).astype(solved.dtype)[:, None]
    return np.ascontiguousarray(solved.T, np.float32), (own / (1 - own)).astype(np.float32)
