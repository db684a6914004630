"""The records of explanations."""

from pydantic import BaseModel


class EventEffect(BaseModel):
    item: str
    title: str | None = None
    feedback: float | None = None
    #: 1 for the latest event.
    ago: int | None = None
    #: Whether it was shown and not taken up.
    ignored: bool = False
    effect: float


class TagEffect(BaseModel):
    tag: str
    effect: float


class FeatureEffect(BaseModel):
    feature: str
    effect: float


class Explanation(BaseModel):
    user: str
    item: str
    title: str | None = None
    sentence: str = ""
    #: The policy's score, or the predicted rating.
    score: float
    #: For a pick: its place among the `choices` that could be shown. None if it is barred.
    rank: int | None = None
    choices: int | None = None
    #: Whether the user has had the item, and their last feedback to it.
    had: bool = False
    feedback: float | None = None
    #: From the most raising to the most lowering.
    because: list[EventEffect] = []
    tags: list[TagEffect] = []
    ignores_history: bool = False
    #: For a value model: its value of the item, as reward now and reward later.
    now: float | None = None
    later: float | None = None
    #: For a rating model: `base`, these effects and those of `tags` add up to `score`.
    base: float | None = None
    #: For a next-item model, `features` are the user's attributes and the request's context.
    features: list[FeatureEffect] = []
    #: For a rating model: `features`, summed by what they are about.
    groups: list[FeatureEffect] = []

    def __str__(self) -> str:
        return self.sentence


class Session(BaseModel):
    """One episode in a world."""

    items: list[int]
    feedback: list[float]
    #: How sated the user was with each pick's kind, where the world has such a mood.
    mood: list[float]


class Behaviour(BaseModel):
    """How a policy behaves, over a sample of the users that it stores."""

    users: int
    sentences: list[str] = []
    #: The share of the top 10 that is new once the top pick is liked, or disliked.
    change_after_like: float
    change_after_dislike: float | None
    #: A common label's share of the top 10, before and after five liked items that have it.
    genre: str | None = None
    genre_before: float | None = None
    genre_after: float | None = None
    #: By n: the share of the top 10 that stays when only the last n events are given.
    memory: dict[int, float]
    #: The mean popularity percentile of the picks, and of the logged events.
    popularity: float
    logged_popularity: float
    #: At each step of an episode of liked picks: distinct picks over users.
    variety: list[float]
    #: Distinct items, and distinct main labels, within such an episode.
    distinct_items: float
    distinct_labels: float | None = None
    sessions: dict[str, Session] = {}
    report: str | None = None
