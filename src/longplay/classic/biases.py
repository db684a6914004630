"""The baseline mean + b_user + b_item (Koren, 2010)."""

import numpy as np

from longplay.compiled import kernel


@kernel
def fit_biases(
    user: np.ndarray,
    item: np.ndarray,
    residual: np.ndarray,
    user_weight: np.ndarray,
    item_weight: np.ndarray,
    epochs: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Alternating least squares, items first. A weight is a count plus its regularisation."""
    user_bias, item_bias = np.zeros(len(user_weight)), np.zeros(len(item_weight))
    for _ in range(epochs):
        item_bias[:] = 0
        for n in range(len(user)):
            item_bias[item[n]] += residual[n] - user_bias[user[n]]
        item_bias /= item_weight
        user_bias[:] = 0
        for n in range(len(user)):
            user_bias[user[n]] += residual[n] - item_bias[item[n]]
        user_bias /= user_weight
    return user_bias, item_bias


@kernel
def nudge(bias: np.ndarray, weight: np.ndarray, index: int, error: float) -> None:
    """Take one more residual into a shrunken mean, exactly."""
    weight[index] += 1
    bias[index] += error / weight[index]
