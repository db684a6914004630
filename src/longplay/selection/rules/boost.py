"""A boost by rank, since models' scores are on no common scale."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from longplay.compiled import kernel
from longplay.selection.choices import Choices
from longplay.selection.rules.conditions import Condition
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.rules.rule import ListRule, named_numbers

Factor = Annotated[float, Field(ge=1e-6, le=1e6)]
Factors = Annotated[dict[Condition, Factor], Field(max_length=8)]

_NUDGE = 0.01  # of a place, so that an item passes the one whose place it takes


class Boost(ListRule):
    """Divide the rank of each item that meets a condition by its factor. Below 1, that demotes."""

    Value = Factors | Condition | list[Condition]

    def __init__(self, value: Any, items: ItemTable) -> None:
        factors = named_numbers(Factors, value, "a boost as CONDITION=FACTOR, such as is_new=1.5")
        self.factors = np.ones(items.size, np.float32)
        for condition, factor in factors.items():
            self.factors[items.matching(condition)] *= factor
        self.factors.clip(1e-12, 1e12, out=self.factors)

    @property
    def reach(self) -> float:
        return float(self.factors.max(initial=1) / self.factors.min(initial=1))

    def rescore(self, scores: np.ndarray, choices: Choices) -> np.ndarray:
        scores = scores.astype(np.float32)
        costs = np.where(choices.barred | ~np.isfinite(scores), np.float32(np.inf), -scores)
        costs.sort()
        factors = self.factors[None] if choices.items is None else self.factors[choices.items]
        _move.briefly(20 * scores.size, scores, costs, factors)
        return scores


@kernel
def _move(scores: np.ndarray, costs: np.ndarray, factors: np.ndarray) -> None:
    """Give each item the score that is found at its new rank. `costs` are the open scores, negated."""
    moved = np.flatnonzero(factors[0] != 1)
    for row in range(len(scores)):
        ladder = costs[row, : np.searchsorted(costs[row], np.inf)]
        if not len(ladder):
            continue
        own, last = factors[min(row, len(factors) - 1)], len(ladder) - 1
        spread = max(ladder[last] - ladder[0], abs(ladder[0]), 1.0)
        moved = np.flatnonzero(own != 1) if len(factors) > 1 else moved
        for column in moved:
            cost, above, left = -scores[row, column], 0, len(ladder)
            if not np.isfinite(cost):
                continue
            while left > 1:  # a binary search with no branch to mispredict
                half = left >> 1
                above += half * (ladder[above + half - 1] < cost)
                left -= half
            place = (above + 1) / own[column] - 1 + (_NUDGE if own[column] < 1 else -_NUDGE)
            if place <= 0:
                cost = ladder[0] + spread * np.log((above + 1) / own[column] / (1 + _NUDGE))
            elif place >= last:
                cost = ladder[last] + spread * np.log((place + 1) / (last + 1))
            else:
                lower = int(place)
                cost = ladder[lower] + (place - lower) * (ladder[lower + 1] - ladder[lower])
            scores[row, column] = -cost
