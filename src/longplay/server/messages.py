"""The requests and replies, with their limits."""

from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_BODY = 1 << 20  # bytes
MAX_HISTORY, MAX_K, MAX_LISTED, MAX_PAIRS = 1000, 1000, 50_000, 10_000

Id = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\x00]*$")]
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


class RecommendRequest(About):
    k: int = Field(10, ge=1, le=MAX_K)
    allow: list[Id] | None = Field(
        None, max_length=MAX_LISTED, description="Pick only among these."
    )
    candidates: list[Id] | None = Field(None, max_length=MAX_LISTED, description="As `allow`.")
    bar: list[Id] = Field([], max_length=MAX_LISTED, description="Never pick these.")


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
