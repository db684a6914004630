"""A truncated SVD of a sparse matrix."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import svds

from longplay.compiled import one_blas_thread


def truncated_svd(
    matrix: sparse.csr_array, rank: int, seed: int, least: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """The largest singular values, and their (rank, columns) right vectors.

    A small matrix keeps half its own rank, which still generalises, or else `least`.
    """
    if min(matrix.shape) > 2 * rank and matrix.count_nonzero():
        start = np.random.default_rng(seed).random(min(matrix.shape))
        with one_blas_thread():
            return svds(matrix, rank, v0=start, return_singular_vectors="vh")[1:]
    _, values, vectors = np.linalg.svd(matrix.toarray(), False)
    rank = max(min(matrix.shape) // 2, least)
    return values[:rank], vectors[:rank]
