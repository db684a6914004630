"""What `compare` and `evaluate` are asked to measure."""

from dataclasses import dataclass, field
from typing import Any

from longplay.datasets.files.sources import Source
from longplay.evaluation.online import OnlineTest


@dataclass(frozen=True)
class ScoringOptions:
    #: Parsed names, or None for those that suit the log.
    metrics: list[str] | None = None
    online: OnlineTest | None = None
    world: str | None = None
    candidates: Source | None = None
    explore: float = 0.0
    stream: bool = False
    #: The values of `LIST_RULES`, for the models that `compare` fits.
    list_rules: dict[str, Any] = field(default_factory=dict)
