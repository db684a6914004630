"""Look at a log."""

from collections.abc import Mapping
from typing import Any

from longplay.mdp.rules import RuleSettings
from longplay.studies.inspection import Inspection, inspect_log
from longplay.tables.files import Source
from longplay.tables.log import Log
from longplay.tables.opening import read_log


def inspect(
    log: Source | Log, *, settings: Mapping[str, Any] | None = None, **reading: Any
) -> Inspection:
    """How a log is read, and the rules that would be chosen for it."""

    return inspect_log(read_log(log, **reading), RuleSettings.parse(settings or {}))
