"""Caps on how many of a list's items share a value."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from longplay.compiled import kernel
from longplay.selection.choices import Choices
from longplay.selection.rules.id_lists import Id
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.rules.rule import Best, ListRule, named_numbers

Caps = Annotated[dict[Id, Annotated[int, Field(ge=1, le=10**9)]], Field(max_length=8)]

_DEPTH = 5  # lists' worth of items that are ranked at a time
_EVERY_ITEM = np.empty((0, 0), np.int32)


class AtMost(ListRule):
    """At most this many items in a list share a value of a column. Each of an item's values counts."""

    Value = Caps | Id | list[Id]

    def __init__(self, value: Any, items: ItemTable) -> None:
        if isinstance(value, str | list):
            value = (value if isinstance(value, str) else ",".join(map(str, value))).split(",")
        caps = named_numbers(Caps, value, "a cap as COLUMN=COUNT, such as genres=2")
        self.numbered = None
        if caps:
            offsets, values, column = items.values(tuple(caps))
            self.numbered = offsets, values, np.array(list(caps.values()), np.int32)[column]

    def fill(self, best: Best, k: int, choices: Choices) -> np.ndarray:
        """Each next item is the best that still fits."""
        if self.numbered is None:
            return best(k, choices)
        kept = np.full((len(choices.barred), k), -1, np.int32)
        items = _EVERY_ITEM if choices.items is None else np.array(choices.items, np.int32)
        while True:
            ranked = np.ascontiguousarray(best(_DEPTH * k, choices), np.int32)
            _take.briefly(10 * ranked.size, kept, ranked, items, *self.numbered)
            short = np.flatnonzero((kept[:, -1] < 0) & (ranked[:, -1] >= 0))
            if not len(short):
                return kept
            # Ranking ever deeper would sort the whole catalogue for a list that cannot be filled.
            barred = np.ones(choices.barred.shape, bool)
            barred[short] = choices.barred[short]
            _bar.briefly(len(short) * barred.shape[1], barred, short, kept, items, *self.numbered)
            choices = Choices(barred, choices.items)


@kernel
def _take(
    kept: np.ndarray,
    ranked: np.ndarray,
    items: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    caps: np.ndarray,
) -> None:
    """Add to each row of `kept` the `ranked` columns that fit."""
    room = caps.copy()
    for row in range(len(kept)):
        size = _count(room, -1, kept[row], items, row, offsets, values)
        for column in ranked[row]:
            if size == kept.shape[1]:
                break
            item = items[row, column] if len(items) else column
            if column >= 0 and _fits(room, item, offsets, values):
                kept[row, size] = column
                size += _count(room, -1, kept[row, size : size + 1], items, row, offsets, values)
        _count(room, 1, kept[row], items, row, offsets, values)


@kernel
def _bar(
    barred: np.ndarray,
    rows: np.ndarray,
    kept: np.ndarray,
    items: np.ndarray,
    offsets: np.ndarray,
    values: np.ndarray,
    caps: np.ndarray,
) -> None:
    """Bar, in these rows, the columns that are kept already or that no longer fit."""
    room = caps.copy()
    for row in rows:
        size = _count(room, -1, kept[row], items, row, offsets, values)
        for column in kept[row, :size]:
            barred[row, column] = True
        for column in range(barred.shape[1]):
            if not barred[row, column]:
                item = items[row, column] if len(items) else column
                barred[row, column] = not _fits(room, item, offsets, values)
        _count(room, 1, kept[row], items, row, offsets, values)


@kernel
def _fits(room: np.ndarray, item: int, offsets: np.ndarray, values: np.ndarray) -> bool:
    for at in range(offsets[item], offsets[item + 1]):  # noqa: SIM110 (numba has no generators)
        if not room[values[at]]:
            return False
    return True


@kernel
def _count(
    room: np.ndarray,
    step: int,
    columns: np.ndarray,
    items: np.ndarray,
    row: int,
    offsets: np.ndarray,
    values: np.ndarray,
) -> int:
    """Add `step` to the room of each value of these columns' items, and say how many there are."""
    size = 0
    while size < len(columns) and columns[size] >= 0:
        item = items[row, columns[size]] if len(items) else columns[size]
        for at in range(offsets[item], offsets[item + 1]):
            room[values[at]] += step
        size += 1
    return size
