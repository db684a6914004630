"""The requests and replies, with their limits."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, create_model

from longplay.model.requests import LiveEvent, Message, Request, Time
from longplay.selection.rules import LIST_RULES
from longplay.selection.rules.id_lists import Id, IdList

MAX_BODY = 1 << 20  # bytes
MAX_K, MAX_PAIRS, MAX_EVENTS, MAX_ITEMS = 1000, 10_000, 1000, 10_000

Feedback = Annotated[
    float | Annotated[str, Field(max_length=200)],
    BeforeValidator(lambda value: "click" if value is None else value),
    Field(description="A number on the model's scale, or an event's name, such as click or skip."),
]


class ListRequest(Message):
    """How long a list is, and the rules that it keeps to."""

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
            rules["allow"] = listed if self.allow is None else list({*listed} & {*self.allow})
        return rules

    @property
    def reads_table(self) -> bool:
        """Whether a rule may need more of the item table than its ids."""
        return any(getattr(self, name) for name in LIST_RULES.keys() - {"allow", "bar"})


class RecommendRequest(ListRequest, Request):
    pass


class SimilarRequest(ListRequest):
    item: Id


Plain = (
    bool
    | Annotated[int, Field(ge=-(2**63), lt=2**63)]
    | float
    | Annotated[str, Field(max_length=20_000)]
    | None
)
ItemRow = Annotated[dict[Id, Plain | list[Plain]], Field(max_length=200)]
ItemRows = Annotated[list[ItemRow], Field(min_length=1, max_length=MAX_ITEMS)]


class ItemsRequest(Message):
    items: ItemRows


class ItemsReply(BaseModel):
    added: int
    changed: int
    unknown_items: list[str] = Field(description="Those that the model cannot list yet.")
    note: str | None


class ExplainRequest(Request):
    item: Id | None = Field(None, description="By default, the top pick.")


class Pick(BaseModel):
    item: str
    score: float
    title: str | None = None


class SimilarItems(BaseModel):
    items: list[Pick]
    model: str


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
    feedback: Feedback = "click"


class UserEvent(Message):
    user: Id
    item: Id
    feedback: Feedback = "click"
    time: Time | None = Field(None, description="By default, when it arrives.")
    episode: Id | None = None
    id: Id | None = Field(None, description="The same one again, for this user, changes nothing.")


class EventsRequest(Message):
    events: list[UserEvent] = Field(max_length=MAX_EVENTS)


class RecentEvent(BaseModel):
    item: str
    feedback: float
    time: datetime
    episode: str | None
    recommended: bool


class RecentEvents(BaseModel):
    user: str
    events: list[RecentEvent]

    @classmethod
    def of(cls, user: str, live: list[LiveEvent]) -> RecentEvents:
        events = [
            RecentEvent(
                item=item,
                feedback=feedback,
                time=datetime.fromtimestamp(time / 1e9, UTC),
                episode=episode,
                recommended=place is not None,
            )
            for item, feedback, time, episode, place in live
        ]
        return cls(user=user, events=events)


class Pair(Message):
    user: Id
    item: Id
    time: Time | None = None


class PredictRequest(Message):
    pairs: list[Pair] = Field(min_length=1, max_length=MAX_PAIRS)
