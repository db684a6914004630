"""Business rules on lists. A new one is a `ListRule` in a file of its own, and a line below."""

from collections.abc import Mapping
from typing import Any

from longplay.datasets.ids import id_series
from longplay.errors import unknown
from longplay.selection.rules.at_most import AtMost
from longplay.selection.rules.boost import Boost
from longplay.selection.rules.id_lists import Allow, Bar
from longplay.selection.rules.item_table import ItemTable
from longplay.selection.rules.rule import ListRule
from longplay.selection.rules.where import Where

#: Each name is a keyword of `recommend`, `evaluate` and `compare`, and a field of `POST /recommend`.
LIST_RULES: dict[str, type[ListRule]] = {
    "allow": Allow,
    "bar": Bar,
    "where": Where,
    "boost": Boost,
    "at_most": AtMost,
}


def build_rules(values: Mapping[str, Any], items: ItemTable) -> tuple[ListRule, ...]:
    """A value of None is no rule."""
    for name in values.keys() - LIST_RULES.keys():
        raise unknown("rule", name, LIST_RULES)
    given = (name for name in values if values[name] is not None)
    return tuple(LIST_RULES[name](values[name], items) for name in given)


def described(values: Mapping[str, Any]) -> list[str]:
    """
    >>> described({"bar": [7, 8], "at_most": {"genres": 2}, "boost": ["new=2"], "where": "cheap"})
    ['bar 2 items', 'at_most genres=2', 'boost new=2', 'where cheap']
    """

    def words(name: str, value: Any) -> str:
        if LIST_RULES[name] in (Allow, Bar):
            return f"{len(id_series(value)):,} items"
        if isinstance(value, Mapping):
            value = [f"{key}={number}" for key, number in value.items()]
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    return [f"{name} {words(name, value)}" for name, value in values.items()]


def pop_rules(keywords: dict[str, Any]) -> dict[str, Any]:
    """Those that are given."""
    popped = {name: keywords.pop(name, None) for name in LIST_RULES}
    return {name: value for name, value in popped.items() if value is not None}
