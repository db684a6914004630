"""What a rule on lists can do."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np
from pydantic import TypeAdapter, ValidationError

from longplay.errors import LongplayError
from longplay.selection.choices import Choices
from longplay.selection.rules.item_table import ItemTable

#: (n, choices) -> each row's best n columns or more among those choices, padded with -1
Best = Callable[[int, Choices], np.ndarray]


class ListRule:
    """A filter sets `allowed`, a boost defines `rescore`, and a cap defines `fill`."""

    #: The type of its value, by which the server checks a request.
    Value: ClassVar[Any]
    #: (items,) which may be listed at all.
    allowed: np.ndarray | None = None

    def __init__(self, value: Any, items: ItemTable) -> None:
        self.value, self.items = value, items

    @property
    def caps(self) -> bool:
        return type(self).fill is not ListRule.fill

    @property
    def reach(self) -> float:
        """After `rescore`, an item can overtake only those of over 1 / reach of its own rank."""
        return 1 if type(self).rescore is ListRule.rescore else np.inf

    def rescore(self, scores: np.ndarray, choices: Choices) -> np.ndarray:
        """The scores to rank by. `scores` must stay as they are."""
        return scores

    def fill(self, best: Best, k: int, choices: Choices) -> np.ndarray:
        """(rows, k) columns, padded with -1. `best` ranks without this rule."""
        return best(k, choices)


def named_numbers(kind: Any, value: Any, example: str) -> dict[str, Any]:
    """A rule's value as a checked mapping. It may be given as `name=number`, or several such."""
    try:
        if not isinstance(value, Mapping):
            texts = [value] if isinstance(value, str) else value
            pairs = (str(text).rpartition("=") for text in texts)
            value = {name.strip(): number.strip() for name, _, number in pairs}
        return _checker(kind).validate_python(value)
    except (ValidationError, TypeError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else error
        raise LongplayError(f"{cause}. Write {example}.") from None


@cache
def _checker(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
