"""Products of sparse rows: whole, or only each row's largest, without holding the square."""

import numpy as np
from scipy import sparse

from longplay.classic.matrix import Rows
from longplay.compiled import in_threads, kernel

_STRIP = 512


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
        _top_products, len(left.value) // 5000, left, right, n_columns, skip_own, columns, values
    )
    found = sparse.csr_array(
        (values.ravel(), columns.ravel(), np.arange(size + 1) * k), (size, n_columns)
    )
    found.eliminate_zeros()
    return found


def dense_product(left: Rows, right: Rows, n_columns: int) -> np.ndarray:
    """left @ right, as an array."""
    out = np.zeros((len(left.offsets) - 1, n_columns), np.float32)
    in_threads(_dense_product, len(left.value) // 5000, left, right, out)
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
    sums, every = np.zeros(n_columns, np.float32), np.arange(n_columns, dtype=np.int32)
    found, places = np.empty(n_columns + 1, np.float32), np.empty(n_columns + 1, np.int32)
    for row in range(first, len(columns), stride):
        terms, count = _add_row(left, right, row, sums), 0
        if skip_own:
            sums[row] = 0
        if 2 * terms > n_columns:
            _keep_largest(sums, every, values[row], columns[row])
            sums[:] = 0
            continue
        for via in left.column[left.offsets[row] : left.offsets[row + 1]]:  # only what was touched
            for column in right.column[right.offsets[via] : right.offsets[via + 1]]:
                value = sums[np.uint32(column)]
                found[np.uint64(count)], places[np.uint64(count)] = value, column
                sums[np.uint32(column)] = 0
                count += value > 0
        _keep_largest(found[:count], places[:count], values[row], columns[row])


@kernel
def _keep_largest(
    values: np.ndarray, columns: np.ndarray, best: np.ndarray, held: np.ndarray
) -> None:
    """Fill `best` and `held` with the largest positive values, the earlier among equals.

    The bar is found by bisection, since counting vectorises. Positive floats order as their bits.
    """
    bits, k = values.view(np.int32), len(best)
    low, high, above = np.int32(0), np.int32(0), np.int32(0)  # at most k are above `high`
    for index in range(len(bits)):
        high = max(high, bits[index])
    reach = 1 << 23  # the bits of one doubling: the bar is seldom far below the top
    while high - low > 1 and above < k:
        middle, count = np.int32(max(high - reach, (low + high) // 2)), np.int32(0)
        for index in range(len(bits)):
            count = np.int32(count + np.int32(bits[index] > middle))
        if count > k:
            low = middle
        else:
            high, above, reach = middle, count, 2 * reach
    size, ties = 0, k - above
    for index in range(len(bits)):
        if bits[index] >= max(high, 1) and (bits[index] > high or ties):
            ties -= bits[index] == high
            best[size], held[size] = values[index], columns[index]
            size += 1


def dense_times(left: Rows, right: np.ndarray) -> np.ndarray:
    """left @ right, for an array on the right."""
    out = np.zeros((len(left.offsets) - 1, right.shape[1]), right.dtype)
    in_threads(_dense_times, len(left.value) * right.shape[1] // 2_000_000, left, right, out)
    return out


@kernel
def _dense_times(left: Rows, right: np.ndarray, out: np.ndarray, first: int, stride: int) -> None:
    for begin in range(0, right.shape[1], _STRIP):  # a strip of `right` stays in the cache
        for row in range(first, len(out), stride):
            sums = out[row, begin : begin + _STRIP]
            for entry in range(left.offsets[row], left.offsets[row + 1]):
                weight, terms = left.value[entry], right[left.column[entry], begin : begin + _STRIP]
                for index in range(len(sums)):
                    sums[index] += weight * terms[index]
