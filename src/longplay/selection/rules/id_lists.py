"""Rules that name items by their ids."""

from typing import Annotated

from pydantic import Field

from longplay.datasets.ids import Ids
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.rules.rule import ListRule

Id = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00]*$")]
IdList = Annotated[list[Id], Field(max_length=50_000)]


class Allow(ListRule):
    """Pick only among these."""

    Value = IdList

    def __init__(self, value: Ids, items: ItemTable) -> None:
        self.allowed = items.mask(value)


class Bar(ListRule):
    """Never pick these."""

    Value = IdList

    def __init__(self, value: Ids, items: ItemTable) -> None:
        self.allowed = ~items.mask(value)
