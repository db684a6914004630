"""A heap that keeps the best k of a stream, for kernels. Its root is the worst that it holds."""

import numpy as np

from longplay.compiled import kernel


@kernel
def replace_root(
    value: np.ndarray,
    tie: np.ndarray,
    held: np.ndarray,
    size: int,
    score: float,
    luck: int,
    item: int,
) -> None:
    """Put an item in the root's place. Equal values are ordered by `tie`."""
    node = 0
    while 2 * node + 1 < size:
        child, right = 2 * node + 1, 2 * node + 2
        if right < size and (value[right], tie[right]) < (value[child], tie[child]):
            child = right
        if (value[child], tie[child]) >= (score, luck):
            break
        value[node], tie[node], held[node] = value[child], tie[child], held[child]
        node = child
    value[node], tie[node], held[node] = score, luck, item
