"""The requests and replies, with their limits."""

from typing import Any

from pydantic import BaseModel, Field, create_model

from longplay.model.requests import Message, Number, Request, Time
from longplay.selection.rules import LIST_RULES
from longplay.selection.rules.id_lists import Id, IdList

MAX_BODY = 1 << 20  # bytes
MAX_K, MAX_PAIRS = 1000, 10_000


class RecommendRequest(Request):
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
        rules = {name: value for name in LIST_RULES if (value := getattr(self, name)) is not None}
        if (listed := self.candidates) is not None:
            rules["allow"] = listed if self.allow is None else set(listed) & set(self.allow)
        return rules


class ExplainRequest(Request):
    item: Id | None = Field(None, description="By default, the top pick.")


class Pick(BaseModel):
    item: str
    score: float
    title: str | None = None


class Recommendations(BaseModel):
    items: list[Pick]
    decision: str
    model: str
    arm: str = Field(description="`challenger` for the users of a second model, or else `control`.")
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
