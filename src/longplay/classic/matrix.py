"""A sparse table of ratings, by rows and by columns."""

from typing import Any, NamedTuple

import numpy as np

from longplay.compiled import kernel


class Rows(NamedTuple):
    """Row `r` has the entries `offsets[r]:offsets[r + 1]`, in the order given. Repeats stay."""

    offsets: np.ndarray
    column: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, row: np.ndarray, column: np.ndarray, value: np.ndarray, n_rows: int) -> Rows:
        offsets, order = grouped(row, n_rows)
        columns = column[order].astype(np.int32, copy=False)
        return cls(offsets, columns, value[order].astype(np.float32, copy=False))

    @classmethod
    def from_sparse(cls, matrix: Any) -> Rows:
        """From anything that SciPy holds."""
        rows = matrix.tocsr()
        offsets, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
        return cls(offsets, columns, rows.data.astype(np.float32))

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.counts)

    def means(self) -> np.ndarray:
        return np.bincount(self.row, self.value, len(self.offsets) - 1) / self.counts.clip(1)


def grouped(keys: np.ndarray, n_groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets, and the stable order that sorts `keys`.

    >>> [part.tolist() for part in grouped(np.array([1, 0, 1]), 2)]
    [[0, 1, 3], [1, 0, 2]]
    """
    offsets = np.append(0, np.bincount(keys, minlength=n_groups).cumsum())
    return offsets, _counting_sort(keys.astype(np.int32, copy=False), offsets[:-1].copy())


@kernel
def _counting_sort(keys: np.ndarray, cursor: np.ndarray) -> np.ndarray:
    order = np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        order[cursor[keys[index]]] = index
        cursor[keys[index]] += 1
    return order


@kernel
def differences(rows: Rows, columns: Rows, row: int, squared: bool, out: np.ndarray) -> None:
    """Against every other row: the sum of (own value - theirs) where both have one, and how many.

    `out` is (rows, 2). One row at a time is all that is held, never the whole square.
    """
    out[:] = 0
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        column, own = rows.column[entry], rows.value[entry]
        begin, end = columns.offsets[column], columns.offsets[column + 1]
        others, values = columns.column[begin:end], columns.value[begin:end]
        for index in range(len(others)):
            other, difference = np.uint32(others[index]), own - values[index]
            out[other, 0] += difference * difference if squared else difference
            out[other, 1] += np.float32(1)
