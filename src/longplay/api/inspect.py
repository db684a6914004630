"""Say how a log is read."""

from collections.abc import Mapping
from typing import Any

from longplay.datasets.log_reader import LogLike, read_log
from longplay.evaluation.inspection import Inspection, inspect_log
from longplay.mdp.rules import RuleSettings


def inspect(
    log: LogLike, *, settings: Mapping[str, Any] | None = None, **reading: Any
) -> Inspection:
    """How a log is read, and the rules that would be chosen for it."""

    return inspect_log(read_log(log, **reading), RuleSettings.parse(settings or {}))
