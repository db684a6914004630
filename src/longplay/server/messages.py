"""The requests and replies, with their limits."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from longplay.errors import LongplayError
from longplay.model import requests
from longplay.selection.rules import LIST_RULES
from longplay.selection.rules.id_lists import Id, IdList

MAX_BODY = 1 << 20  # bytes
MAX_HISTORY, MAX_K, MAX_PAIRS = 1000, 1000, 10_000

Number = Annotated[float, Field(ge=-1e30, le=1e30)]
Values = Annotated[
    dict[Id, bool | int | float | Annotated[str, Field(max_length=512)] | None],
    Field(max_length=200),
]
#: ISO 8601, or a number since 1970 in seconds or milliseconds. With no zone, it is UTC.
Time = Annotated[datetime, Field(description="ISO 8601, or epoch seconds or milliseconds.")]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Event(Message):
    item: Id
    feedback: Number | None = None
    time: Time | None = None
    episode: Id | None = None
    slate: Id | None = Field(None, description="Shared by the entries that were shown together.")
    position: int | None = Field(None, ge=0, le=1000)


class About(Message):
    """A user, by their id, their recent events, or both."""

    user: Id | None = None
    episode: Id | None = None
    history: list[Event] = Field([], max_length=MAX_HISTORY)
    attributes: Values = Field({}, description="The user's, over any that the model stores.")
    context: Values = Field({}, description="This request's, such as the device.")

    def request(self) -> requests.Request:
        history = [
            requests.Event(
                e.item,
                e.feedback,
                nanoseconds(e.time),
                e.episode or self.episode,
                e.slate,
                e.position,
            )
            for e in self.history
        ]
        return requests.Request(self.user, history, self.attributes, self.context)


class RecommendRequest(About):
    k: int = Field(10, ge=1, le=MAX_K)
    allow: IdList | None = None
    candidates: IdList | None = Field(None, description="As `allow`.")

    @classmethod
    def with_rules(cls) -> Any:
        """This class, with a field for each rule on lists."""
        fields: dict[str, Any] = {
            name: (rule.Value | None, Field(None, description=rule.__doc__))
            for name, rule in LIST_RULES.items()
        }
        return create_model(cls.__name__, __base__=cls, **fields)

    def rules(self) -> dict[str, Any]:
        rules = {name: getattr(self, name) for name in LIST_RULES}
        if (listed := self.candidates) is not None:
            rules["allow"] = listed if self.allow is None else set(listed) & set(self.allow)
        return rules


class ExplainRequest(About):
    item: Id | None = Field(None, description="By default, the top pick.")


class Pick(BaseModel):
    item: str
    score: float
    title: str | None = None


class Recommendations(BaseModel):
    items: list[Pick]
    decision: str
    model: str
    propensity: float | None = Field(description="The chance that the first pick was this one.")
    unknown_items: list[str] = Field(description="Those of the request that were skipped.")
    known_user: bool = Field(description="Whether the model stores events of this user.")


class FeedbackRequest(Message):
    decision: Id
    item: Id
    feedback: Number


class Pair(Message):
    user: Id
    item: Id
    time: Time | None = None


class PredictRequest(Message):
    pairs: list[Pair] = Field(min_length=1, max_length=MAX_PAIRS)


def nanoseconds(time: datetime | None) -> int | None:
    if time is None:
        return None
    if not 1700 < time.year < 2250:
        raise LongplayError(f"The time {time} is out of range.")
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) * 1000
