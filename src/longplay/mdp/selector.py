"""Turn scores into picks: mask, then take the top k."""

from dataclasses import dataclass

import numpy as np

from longplay.compiled import kernel, mix
from longplay.heap import replace_root
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Policy
from longplay.mdp.rules import RepeatRule


@dataclass(frozen=True)
class Selector:
    n_items: int
    repeats: RepeatRule
    #: (items,) which may be picked at all; None for every one.
    allowed: np.ndarray | None = None
    #: Break ties afresh for each pick, so that constant scores give a uniform draw.
    sampled: bool = False
    seed: int = 0

    @classmethod
    def of(
        cls,
        policy: Policy,
        n_items: int,
        repeats: RepeatRule,
        allowed: np.ndarray | None = None,
        seed: int = 0,
    ) -> "Selector":
        return cls(n_items, repeats, allowed, getattr(policy, "sampled", False), seed)

    def barred(self, histories: Histories) -> np.ndarray:
        """(rows, items): what each row's next pick may not be."""
        begin, end = histories.offsets[:-1], histories.offsets[1:]
        if self.repeats == "not-in-episode":
            open = histories.open
            begin = end.copy()
            begin[open] = histories.episode_offsets[histories.episode[end[open] - 1]]
        return self._barred(histories.item, begin, end)

    def barred_before(self, histories: Histories, events: np.ndarray) -> np.ndarray:
        """(events, items): what was barred just before each event."""
        if self.repeats == "not-in-episode":
            begin = histories.episode_offsets[histories.episode[events]]
        else:
            begin = histories.offsets[histories.row[events]]
        return self._barred(histories.item, begin, events)

    def bar(self, barred: np.ndarray, items: np.ndarray) -> None:
        """Note in place that each row has now been shown one of `items`."""
        if self.repeats != "allowed":
            barred[np.arange(len(items)), items] = True

    def top(self, scores: np.ndarray, barred: np.ndarray, k: int, keys: np.ndarray) -> np.ndarray:
        """(rows, k) items, best first, and -1 once none is left.

        `keys` name the decisions, so that a sampled one does not depend on the rest of its batch.

        >>> scores, barred = np.array([[1.0, 3.0, 2.0]]), np.array([[False, True, False]])
        >>> Selector(3, "never").top(scores, barred, 3, keys=np.array([0])).tolist()
        [[2, 0, -1]]
        """
        salts = (keys.astype(np.int64) * 1_000_003 + self.seed + 1) * self.sampled
        scores = np.require(scores, np.float32, ["C", "W"])
        return _top(scores, barred, min(k, self.n_items), salts)

    def _barred(self, items: np.ndarray, begin: np.ndarray, end: np.ndarray) -> np.ndarray:
        barred = np.zeros((len(end), self.n_items), bool)
        if self.allowed is not None:
            barred[:] = ~self.allowed
        if self.repeats != "allowed":
            _mark(barred, items, begin, end)
        return barred


@kernel
def _mark(barred: np.ndarray, items: np.ndarray, begin: np.ndarray, end: np.ndarray) -> None:
    for row in range(len(begin)):
        for item in items[begin[row] : end[row]]:
            if 0 <= item < barred.shape[1]:
                barred[row, item] = True


@kernel
def _top(scores: np.ndarray, barred: np.ndarray, k: int, salts: np.ndarray) -> np.ndarray:
    """Keep each row's best k in a heap whose root is the worst of them."""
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
                    luck = mix(salts[row], item)
                    if score > value[0] or luck > tie[0]:
                        replace_root(value, tie, held, k, score, luck, item)
        for size in range(k - 1, -1, -1):
            picks[row, size] = held[0]
            replace_root(value, tie, held, size, value[size], tie[size], held[size])
    return picks
