"""What a model file says about itself."""

from typing import Any

from pydantic import BaseModel

from longplay.datasets.columns.roles import EVENT_NAMES, last_name
from longplay.datasets.columns.times import iso
from longplay.datasets.files.options import Reading
from longplay.datasets.log import UserKind
from longplay.datasets.splits import Split
from longplay.mdp.fit import Fit
from longplay.mdp.rules import Rules
from longplay.ratings.events import Scale


class Origin(BaseModel):
    """Which events trained the weights, and how their file was read."""

    split: str
    trained_events: int
    stored_events: int
    trained_until: str | None
    columns: dict[str, str]
    reading: Reading
    user_is: UserKind

    @property
    def weighs_events(self) -> bool:
        """Whether the feedback is the weights of named events, or a goal's sum of them."""
        return last_name(self.columns.get("feedback", "")) in (*EVENT_NAMES.split(), "goal")

    @classmethod
    def of(cls, split: Split) -> Origin:
        log, until = split.log, split.training.last_time
        return cls(
            split=split.name,
            trained_events=split.n_train,
            stored_events=len(log),
            trained_until=None if until is None else iso(until),
            columns=log.columns,
            reading=log.reading,
            user_is=log.user_is,
        )


class Card(BaseModel):
    task: str
    model: str
    settings: dict[str, Any]
    seed: int
    rules: Rules = Rules()
    #: For a rating model.
    scale: Scale | None = None
    #: The model knows this many of the stored items and users: the first of each id map.
    n_items: int
    n_users: int
    origin: Origin
    fit: Fit
