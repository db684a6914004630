"""How a log was read, and what about it will matter."""

import numpy as np
from pydantic import BaseModel

from longplay.mdp.dataset import Dataset
from longplay.mdp.episodes import episode_starts
from longplay.mdp.feedback import Kind
from longplay.mdp.rules import Rules, RuleSettings
from longplay.tables.log import Log
from longplay.tables.splits import unsplit
from longplay.tables.times import iso


class FeedbackRange(BaseModel):
    min: float
    max: float
    mean: float
    kind: Kind
    liked_share: float


class TimeRange(BaseModel):
    first: str
    last: str
    #: The share of events at the same time as the same user's previous one.
    tied_share: float


class ChosenRules(BaseModel):
    episode: str
    reward: str
    repeats: str

    @classmethod
    def of(cls, rules: Rules) -> "ChosenRules":
        reward = {"rating": "graded", "none": "one"}.get(rules.feedback.kind, "feedback")
        return cls(episode=rules.episode, reward=reward, repeats=rules.repeats)


class Inspection(BaseModel):
    events: int
    users: int
    items: int
    episodes: int
    columns: dict[str, str]
    ignored_columns: list[str]
    feedback: FeedbackRange | None
    time: TimeRange | None
    skipped: dict[str, int]
    rules: ChosenRules


def inspect_log(log: Log, settings: RuleSettings) -> Inspection:
    dataset = Dataset.of(unsplit(log), settings)
    events, rules = dataset.events, dataset.domain.rules
    feedback = time = None
    if log.has("feedback"):
        values = log.events["feedback"].to_numpy()
        feedback = FeedbackRange(
            min=values.min(),
            max=values.max(),
            mean=values.mean(),
            kind=rules.feedback.kind,
            liked_share=rules.feedback.liked(events).mean(),
        )
    if events.time is not None:
        tied = (np.diff(events.time) == 0) & (np.diff(events.user) == 0)
        first, last = iso(int(events.time.min())), iso(int(events.time.max()))
        time = TimeRange(first=first, last=last, tied_share=tied.sum() / len(events))
    return Inspection(
        events=len(events),
        users=len(events.users),
        items=log.events["item"].n_unique(),
        episodes=episode_starts(events, rules.episode).sum(),
        columns=log.columns,
        ignored_columns=list(log.ignored),
        feedback=feedback,
        time=time,
        skipped=log.skipped,
        rules=ChosenRules.of(rules),
    )
