"""Each row's nearest rows, without ever holding the square of all similarities."""

import numpy as np
from scipy import sparse

from longplay.classic.matrix import Rows
from longplay.compiled import in_threads, kernel
from longplay.heap import replace_root


def unit_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Rows of length 1, so that their products are cosines."""
    scaled = matrix.astype(np.float32)
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    scaled.data /= np.sqrt(np.bincount(rows, scaled.data**2, matrix.shape[0])).clip(1e-9)[rows]
    return scaled


def centred_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each entry less its row's mean. The cosine of such rows is Pearson's correlation."""
    rows, centred = Rows.from_sparse(matrix), matrix.astype(np.float32)
    centred.data -= rows.means()[rows.row]
    return centred


def top_products(
    left: Rows, right: Rows, n_columns: int, k: int, skip_own: bool
) -> sparse.csr_array:
    """The k largest positive entries in each row of left @ right, with or without the diagonal."""
    size, k = len(left.offsets) - 1, min(k, n_columns)
    columns, values = np.zeros((size, k), np.int32), np.zeros((size, k), np.float32)
    in_threads(
        lambda first, stride: _top_products(
            left, right, n_columns, skip_own, columns, values, first, stride
        ),
        len(left.value),
        5000,
    )
    found = sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(size + 1) * k), (size, n_columns)
    )
    found.eliminate_zeros()
    return found


def dense_product(left: Rows, right: Rows, n_columns: int) -> np.ndarray:
    """left @ right, as an array."""
    out = np.zeros((len(left.offsets) - 1, n_columns), np.float32)
    in_threads(
        lambda first, stride: _dense_product(left, right, out, first, stride), len(left.value), 5000
    )
    return out


@kernel
def _dense_product(left: Rows, right: Rows, out: np.ndarray, first: int, stride: int) -> None:
    for row in range(first, len(out), stride):
        _add_row(left, right, row, out[row])


@kernel
def _add_row(left: Rows, right: Rows, row: int, sums: np.ndarray) -> int:
    """Add one row of the product to `sums`, and count the terms."""
    terms = 0
    for entry in range(left.offsets[row], left.offsets[row + 1]):
        begin = right.offsets[left.column[entry]]
        end = right.offsets[left.column[entry] + 1]
        columns = right.column[begin:end]
        values = right.value[begin:end]
        weight = left.value[entry]
        for index in range(len(columns)):
            sums[np.uint32(columns[index])] += weight * values[index]
        terms += end - begin
    return terms


@kernel
def _top_products(
    left: Rows,
    right: Rows,
    n_columns: int,
    skip_own: bool,
    columns: np.ndarray,
    values: np.ndarray,
    first: int,
    stride: int,
) -> None:
    sums, k = np.zeros(n_columns, np.float32), columns.shape[1]
    high = np.empty(n_columns, np.int32)
    no_ties = np.zeros(k, np.uint64)
    peaks = np.empty(3 * k, np.float32)
    for row in range(first, len(columns), stride):
        terms, best, held = _add_row(left, right, row, sums), values[row], columns[row]
        if skip_own:
            sums[row] = 0
        if terms > n_columns:
            # The k-th largest of some groups' maxima is no more than the k-th largest of all.
            peaks[:] = 0
            for begin in range(0, n_columns, len(peaks)):
                group = sums[begin : begin + len(peaks)]
                for index in range(len(group)):
                    peaks[index] = max(peaks[index], group[index])
            floor, count = np.partition(peaks, len(peaks) - k)[len(peaks) - k], 0
            for column in range(n_columns):
                high[count] = column
                count += sums[column] >= floor
            _collect(sums, high[:count], best, no_ties, held)
            sums[:] = 0
            continue
        for via in left.column[left.offsets[row] : left.offsets[row + 1]]:  # only what was touched
            _collect(
                sums, right.column[right.offsets[via] : right.offsets[via + 1]], best, no_ties, held
            )


@kernel
def _collect(
    sums: np.ndarray, columns: np.ndarray, best: np.ndarray, ties: np.ndarray, held: np.ndarray
) -> None:
    """Offer these columns of `sums` to the heap, and clear them."""
    floor = best[0]
    for index in range(len(columns)):
        column = np.uint32(columns[index])
        if sums[column] > floor:
            replace_root(best, ties, held, len(best), sums[column], np.uint64(0), np.int32(column))
            floor = best[0]
        sums[column] = 0
