"""Each row's best k, by a heap whose root is the worst that it holds."""

import numpy as np

from longplay.compiled import kernel, mix


@kernel
def _replace_root(
    value: np.ndarray,
    tie: np.ndarray,
    held: np.ndarray,
    size: int,
    score: float,
    tiebreak: int,
    item: int,
) -> None:
    """Put an item in the root's place. Equal values are ordered by `tie`."""
    node = 0
    while 2 * node + 1 < size:
        child, right = 2 * node + 1, 2 * node + 2
        if right < size and (value[right], tie[right]) < (value[child], tie[child]):
            child = right
        if (value[child], tie[child]) >= (score, tiebreak):
            break
        value[node], tie[node], held[node] = value[child], tie[child], held[child]
        node = child
    value[node], tie[node], held[node] = score, tiebreak, item


@kernel
def top_columns(
    scores: np.ndarray, barred: np.ndarray, items: np.ndarray, k: int, salts: np.ndarray
) -> np.ndarray:
    """(rows, k) columns that are not barred, best first. Ties go by a hash of salt and item."""
    picks = np.full((len(scores), k), -1, np.int32)
    value = np.empty(k, np.float32)
    tie = np.empty(k, np.uint64)
    held = np.empty(k, np.int32)
    for row in range(len(scores)):
        value[:], tie[:], held[:] = -np.inf, 0, -1
        for begin in range(0, scores.shape[1], 64):
            block, floor, rivals = scores[row, begin : begin + 64], value[0], 0
            for offset in range(len(block)):  # vectorised: most blocks hold no rival
                rivals += block[offset] >= floor
            for offset in range(len(block) if rivals else 0):
                score, item = block[offset], begin + offset
                if score >= value[0] and not barred[row, item]:
                    tiebreak = mix(salts[row], items[row, item] if len(items) else item)
                    if score > value[0] or tiebreak > tie[0]:
                        _replace_root(value, tie, held, k, score, tiebreak, item)
        for size in range(k - 1, -1, -1):
            picks[row, size] = held[0]
            _replace_root(value, tie, held, size, value[size], tie[size], held[size])
    return picks
