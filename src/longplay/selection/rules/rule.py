"""What a rule on lists is told, and what it can do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from longplay.datasets.ids import IdMap, Ids, id_series
from longplay.mdp.items import ItemInfo
from longplay.selection.choices import Choices


@dataclass(frozen=True)
class ItemTable:
    """The items that a model can list: the first `size` of `ids`."""

    ids: IdMap
    size: int
    info: ItemInfo = field(default_factory=ItemInfo)

    def mask(self, items: Ids) -> np.ndarray:
        ids = map(str, items) if isinstance(items, list | set) else id_series(items)
        index, mask = self.ids.indices(ids), np.zeros(self.size, bool)
        mask[index[(index >= 0) & (index < self.size)]] = True
        return mask


class ListRule:
    """A filter sets `allowed`, a boost defines `rescore`, and a cap defines `fill`."""

    #: The type of its value, by which the server checks a request.
    Value: ClassVar[Any]
    #: (items,) which may be listed at all.
    allowed: np.ndarray | None = None

    def __init__(self, value: Any, items: ItemTable) -> None:
        self.value, self.items = value, items

    @property
    def only_filters(self) -> bool:
        return type(self).rescore is ListRule.rescore and type(self).fill is ListRule.fill

    def rescore(self, scores: np.ndarray, choices: Choices) -> np.ndarray:
        """The scores to rank by. `scores` must stay as they are."""
        return scores

    def fill(self, best: Callable[[int], np.ndarray], choices: Choices, k: int) -> np.ndarray:
        """(rows, k) columns, padded with -1. `best(n)` gives the top n without this rule."""
        return best(k)
