"""A filter on the item table."""

from longplay.selection.rules.conditions import Condition
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.rules.rule import ListRule


class Where(ListRule):
    """Pick only items that meet this SQL condition on the item table's columns."""

    Value = Condition

    def __init__(self, value: str, items: ItemTable) -> None:
        self.allowed = items.matching(str(value))
