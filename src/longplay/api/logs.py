"""Look at a log, or get a public one."""

from collections.abc import Mapping
from typing import Any

from longplay.datasets.files.sources import Source
from longplay.datasets.log import Log
from longplay.datasets.log_reader import read_log
from longplay.datasets.public import PUBLIC_SETS, fetch
from longplay.errors import unknown
from longplay.evaluation.inspection import Inspection, inspect_log
from longplay.mdp.rules import RuleSettings


def inspect(
    log: Source | Log, *, settings: Mapping[str, Any] | None = None, **reading: Any
) -> Inspection:
    """How a log is read, and the rules that would be chosen for it."""

    return inspect_log(read_log(log, **reading), RuleSettings.parse(settings or {}))


def data(action: str = "list", name: str = "") -> dict[str, Any]:
    """`list` the public sets, or `get` one and give the paths of its log, items and tags."""
    if action == "get":
        return {role: str(path) for role, path in fetch(name).items()}
    if action != "list":
        raise unknown("action", action, ["list", "get"])
    return {
        name: {"about": each.about, "licence": each.licence} for name, each in PUBLIC_SETS.items()
    }
