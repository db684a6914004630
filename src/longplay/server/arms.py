"""Which model answers a user, while an online test runs."""

import hashlib
from dataclasses import dataclass
from typing import Any

from longplay.errors import LongplayError
from longplay.evaluation.experiment import CHALLENGER, CONTROL
from longplay.server.service import Service
from longplay.server.watcher import Watcher


@dataclass(frozen=True)
class Challenger:
    """A second model, for a `share` of the users. Another `salt` picks other users."""

    watcher: Watcher
    share: float
    salt: str = ""

    def serves(self, user: str) -> bool:
        """The same in every copy of the server, whatever the models. A larger share keeps its users."""
        digest = hashlib.sha256(f"{self.salt}\0{user}".encode(errors="surrogatepass")).digest()
        return int.from_bytes(digest[:8]) < self.share * 2**64


class Arms:
    """The control, and any challenger."""

    def __init__(self, control: Watcher, challenger: Challenger | None = None) -> None:
        self.challenger = challenger
        self.watchers = {CONTROL: control} | (
            {CHALLENGER: challenger.watcher} if challenger else {}
        )
        if len({watcher.service.kind == "rating" for watcher in self.watchers.values()}) > 1:
            raise LongplayError(
                "Only one of the two models takes ratings as its feedback, so they cannot be "
                "compared. Train both on the same kind of log."
            )

    def serving(self, user: str | None) -> tuple[str, Service]:
        """A user's arm, and its model."""
        arm = CHALLENGER if user and self.challenger and self.challenger.serves(user) else CONTROL
        return arm, self.watchers[arm].service

    def logged(self, arm: str) -> dict[str, Any]:
        """What a decision's line says of the test."""
        if not self.challenger:
            return {}
        return {"arm": arm, "share": self.challenger.share, "salt": self.challenger.salt}
