"""How a log was read, and what about it will matter."""

from pydantic import BaseModel

from longplay.datasets.columns.slates import leads
from longplay.datasets.columns.times import iso
from longplay.datasets.log import Log
from longplay.datasets.splits import unsplit
from longplay.mdp.dataset import Dataset
from longplay.mdp.episodes import episode_starts
from longplay.mdp.events import Events
from longplay.mdp.feedback import Kind
from longplay.mdp.rules import Rules, RuleSettings
from longplay.mdp.trajectories import SESSION_REWARD


class FeedbackRange(BaseModel):
    min: float
    max: float
    mean: float
    kind: Kind
    liked_share: float
    #: The least value in the log that is liked.
    liked_from: float | None = None


class TimeRange(BaseModel):
    first: str
    last: str
    #: The share of events at the same time as the same user's previous one.
    tied_share: float


class ChosenRules(BaseModel):
    episode: str
    #: What the default model trains on, and what value models such as `cql` do.
    reward: str
    value_model_reward: str | None = None
    repeats: str
    #: Whether the log is taken to show recommendations, and not users' own choices; and why.
    recommended: bool | None = None
    recommended_reason: str | None = None

    @classmethod
    def of(cls, rules: Rules) -> ChosenRules:
        return cls(
            episode=rules.episode,
            reward="one" if rules.feedback.kind == "none" else SESSION_REWARD,
            value_model_reward=rules.feedback.reward_rule,
            repeats=rules.repeats,
            recommended=rules.recommended,
            recommended_reason=rules.recommended_reason,
        )


class Slates(BaseModel):
    count: int
    #: Whether they were told from shared times, and not from a column.
    implied: bool
    folded_rows: int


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
    #: The share of the last fifth of events whose users are not in the first 70%.
    cold_user_share: float | None = None
    slates: Slates | None = None
    #: Each position's chance of being looked at, against the best one's.
    position_bias: list[float] | None = None
    own_choice_share: float | None = None
    goal: dict[str, float] = {}
    #: The attributes and the context that are read, each `categorical` or `numeric`.
    facets: dict[str, str] = {}
    #: Models worth trying, and why.
    models: dict[str, str] = {}


def inspect_log(log: Log, settings: RuleSettings) -> Inspection:
    dataset = Dataset.of(unsplit(log), settings)
    events, rules = dataset.events, dataset.domain.rules
    feedback = time = slates = None
    if log.has("slate"):
        count = (
            log.events.select(leads(log.events)).to_series() & log.events["slate"].is_not_null()
        ).sum()
        implied = not log.columns.keys() & {"slate", "shown"}
        slates = Slates(count=count, implied=implied, folded_rows=log.folded)
    if log.has("feedback"):
        values = log.events["feedback"].to_numpy()
        liked = rules.feedback.liked(values)
        feedback = FeedbackRange(
            min=values.min(),
            max=values.max(),
            mean=values.mean(),
            kind=rules.feedback.kind,
            liked_share=liked.mean(),
            liked_from=values[liked].min() if liked.any() else None,
        )
    if events.time is not None:
        tied = (events.time[1:] == events.time[:-1]) & (events.user[1:] == events.user[:-1])
        first, last = iso(int(events.time.min())), iso(int(events.time.max()))
        time = TimeRange(first=first, last=last, tied_share=tied.sum() / len(events))
    return Inspection(
        events=len(events),
        users=len(events.users),
        items=len(events.items) - dataset.domain.items.n_cold,
        episodes=episode_starts(events, rules.episode).sum(),
        columns=log.columns,
        ignored_columns=list(log.ignored),
        feedback=feedback,
        time=time,
        skipped=log.skipped,
        rules=ChosenRules.of(rules),
        cold_user_share=_cold_share(log, events) if time else None,
        slates=slates,
        position_bias=list(rules.exposure) if log.has("position") else None,
        own_choice_share=None if events.own is None else events.own.mean(),
        goal=log.reading.goal,
        facets={
            f.name: "categorical" if f.edges is None else "numeric" for f in rules.context_features
        },
        models=_suited(log, dataset),
    )


def _cold_share(log: Log, events: Events) -> float:
    times, size = log.events["time"], len(log)
    assert events.time is not None
    is_new = events.time[events.offsets[:-1]] > times[max(round(0.7 * size) - 1, 0)]
    late = events.time >= times[-max(size // 5, 1)]
    return is_new[events.user[late]].mean()


def _suited(log: Log, dataset: Dataset) -> dict[str, str]:
    rules = dataset.domain.rules
    ordered = log.has("time") and len(log) > 3 * dataset.domain.n_users
    reasons = {
        "auto": (True, "the default"),
        "gru4rec, sasrec": (ordered, "users have histories in time order"),
        "cql, iql, bcq": (
            ordered and rules.episode != "user",
            "episodes end, so a session has a return",
        ),
        "ease, item-knn": (not ordered or len(log) < 20_000, "the log is small, or has no order"),
        "recent": (rules.repeats != "never", "users come back to items"),
        "content": (dataset.domain.items.is_described, "items have features or tags"),
        "ddpg (--task ratings)": (rules.feedback.kind == "rating", "the feedback is a rating"),
    }
    return {names: reason for names, (fits, reason) in reasons.items() if fits}
