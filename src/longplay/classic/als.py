"""Alternating least squares."""

import numpy as np

from longplay.classic.matrix import Rows
from longplay.compiled import in_threads, kernel, one_blas_thread

_STEPS = 2  # of conjugate gradients in an epoch


def least_squares(rows: Rows, other: np.ndarray, reg: float, absent: float = 0.0) -> np.ndarray:
    """For each row, the x that minimises sum (value - x . other[column])^2 + reg |x|^2.

    With `absent`, every column's prediction is also pulled to 0 with that weight, which gives
    implicit ALS (Hu, Koren and Volinsky, 2008) for a confidence of 1 / absent.
    """
    solved = np.empty((len(rows.offsets) - 1, other.shape[1]), np.float32)
    base = absent * (other.T @ other) if absent else np.zeros((other.shape[1],) * 2, np.float32)
    in_threads(_least_squares, len(rows.value) // 20_000, rows, other, base, reg, solved)
    return solved


def als(
    users: Rows, items: Rows, factors: int, reg: float, epochs: int, seed: int, absent: float = 0.0
) -> np.ndarray:
    """The item factors V that minimise sum (R - U.V)^2 + reg (|U|^2 + |V|^2), over the entries."""
    rng = np.random.default_rng(seed)
    q = rng.normal(0, 0.1, (len(items.offsets) - 1, factors)).astype(np.float32)
    q[:, 0] = 1
    p = np.zeros((len(users.offsets) - 1, factors), np.float32)
    with one_blas_thread():
        for _ in range(epochs):
            p = _improved(users, q, reg, absent, p) if absent else least_squares(users, q, reg)
            q = _improved(items, p, reg, absent, q) if absent else least_squares(items, p, reg)
    return q


def _improved(
    rows: Rows, other: np.ndarray, reg: float, absent: float, start: np.ndarray
) -> np.ndarray:
    """Nearer to `least_squares` than `start`, by conjugate gradients (Takács et al., 2011).

    They run on axes that make the part that all rows share the identity, so a few steps do.
    """
    shared = absent * (other.T @ other) + reg * np.eye(other.shape[1])
    root = np.linalg.cholesky(shared)
    inverse = np.linalg.inv(root).astype(np.float32)
    whitened, solved = other @ inverse.T, start @ root.astype(np.float32)
    in_threads(_conjugate_steps, len(rows.value) // 10_000, rows, whitened, solved)
    return solved @ inverse


@kernel
def _conjugate_steps(
    rows: Rows, other: np.ndarray, out: np.ndarray, first: int, stride: int
) -> None:
    """On (I + sum y y') x = sum value y, in place. Step 0 only finds the residual.

    It takes no views of rows: threads would queue to count their references.
    """
    size, column, value, zero = out.shape[1], rows.column, rows.value, np.float32(0)
    residual, direction, image = np.empty((3, size), np.float32)
    for row in range(first, len(out), stride):
        squared = zero
        for f in range(size):
            direction[f], residual[f] = out[row, f], 0
        for step in range(_STEPS + 1):
            for f in range(size):
                image[f] = direction[f]
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                y, weight = np.uint32(column[entry]), zero if step else -value[entry]
                for f in range(size):
                    weight += other[y, f] * direction[f]
                for f in range(size):
                    image[f] += weight * other[y, f]
            curvature = np.float32(1e-30)
            for f in range(size):
                curvature += direction[f] * image[f]
            length = squared / curvature if step else np.float32(1)
            before, squared = squared, zero
            for f in range(size):
                out[row, f] += length * direction[f] if step else zero
                residual[f] -= length * image[f]
                squared += residual[f] * residual[f]
            kept = squared / before if before else zero
            for f in range(size):
                direction[f] = residual[f] + kept * direction[f]


@kernel
def _least_squares(
    rows: Rows,
    other: np.ndarray,
    base: np.ndarray,
    reg: float,
    out: np.ndarray,
    first: int,
    stride: int,
) -> None:
    gram, right = np.empty_like(base), np.empty(len(base), np.float32)
    for row in range(first, len(out), stride):
        gram[:], right[:] = base, 0
        begin, end = rows.offsets[row], rows.offsets[row + 1]
        add_equations(gram, right, other, rows.column[begin:end], rows.value[begin:end])
        solve(gram, right, reg, out[row])


@kernel
def add_equations(
    gram: np.ndarray, right: np.ndarray, other: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    """Take in `other[column] . x = value` for each. Four at a time saves most of the writing."""
    size, last, zero = len(right), len(columns) - 1, np.float32(0)
    for n in range(0, len(columns), 4):
        a, b = np.uint32(columns[n]), np.uint32(columns[min(n + 1, last)])
        c, d = np.uint32(columns[min(n + 2, last)]), np.uint32(columns[min(n + 3, last)])
        for f in range(size):
            p, q = other[a, f], other[b, f] if n + 1 <= last else zero
            r, s = other[c, f] if n + 2 <= last else zero, other[d, f] if n + 3 <= last else zero
            for g in range(size):
                gram[f, g] += p * other[a, g] + q * other[b, g] + r * other[c, g] + s * other[d, g]
    for n in range(len(columns)):
        for f in range(size):
            right[f] += values[n] * other[np.uint32(columns[n]), f]


@kernel
def solve(gram: np.ndarray, right: np.ndarray, reg: float, out: np.ndarray) -> None:
    """(gram + reg I) out = right, by Cholesky: far faster than LAPACK's call at these sizes."""
    size = len(right)
    lower = np.empty((size, size), np.float32)
    for f in range(size):
        own, known = gram[f, f] + np.float32(reg), right[f]
        for g in range(f):
            rest = gram[f, g]
            for h in range(g):
                rest -= lower[f, h] * lower[g, h]
            lower[f, g] = rest / lower[g, g]
            own, known = own - lower[f, g] ** 2, known - lower[f, g] * out[g]
        lower[f, f] = np.sqrt(max(own, 1e-3 * reg))
        out[f] = known / lower[f, f]
    for f in range(size - 1, -1, -1):
        out[f] /= lower[f, f]
        for g in range(f):
            out[g] -= lower[f, g] * out[f]
