"""Check a user's policy or world against its protocol."""

from typing import Any

from longplay.registry import users_class
from longplay.testing import problems_of


def check(name: Any) -> list[str]:
    """What a policy or a world, given as `module:Class` or as the class, breaks of its protocol."""

    return problems_of(users_class(name) if isinstance(name, str) else name)
