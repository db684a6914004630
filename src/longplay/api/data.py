"""List and fetch the public data sets."""

from typing import Any

from longplay.datasets.public import PUBLIC_SETS, fetch
from longplay.errors import unknown


def data(action: str = "list", name: str = "") -> dict[str, Any]:
    """`list` the public sets, or `get` one and give the paths of its log, items and tags."""
    if action == "get":
        return {role: str(path) for role, path in fetch(name).items()}
    if action != "list":
        raise unknown("action", action, ["list", "get"])
    return {
        name: {"about": each.about, "licence": each.licence} for name, each in PUBLIC_SETS.items()
    }
