"""Business rules on lists. A new one is a `ListRule` in a file of its own, and a line below."""

from typing import Any

from longplay.selection.rules.id_lists import Allow, Bar
from longplay.selection.rules.rule import ListRule

#: Each name is a keyword of `recommend` and `evaluate`, and a field of `POST /recommend`.
LIST_RULES: dict[str, type[ListRule]] = {
    "allow": Allow,
    "bar": Bar,
}


def pop_rules(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: keywords.pop(name) for name in LIST_RULES if name in keywords}
