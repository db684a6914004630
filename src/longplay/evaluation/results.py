"""The records of `compare` and `evaluate`. The terminal, the report and `--json` are views."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel

from longplay.evaluation.estimators.support import Support
from longplay.evaluation.inspection import ChosenRules, Inspection
from longplay.evaluation.metrics.errors import Windows
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.metrics.offline import HeldOutSummary
from longplay.explanations.results import Explanation
from longplay.mdp.fit import CurvePoint
from longplay.twin.fidelity import TwinFit

#: Among a model's test scores: the deciding one, with its looking ahead turned off.
MYOPIC = "myopic_return"


class EvaluationProtocol(BaseModel):
    task: str
    log: str
    split: str
    train_events: int
    valid_events: int
    test_events: int
    items: int
    seeds: list[int]
    budget: float | None
    # Next item
    rules: ChosenRules | None = None
    world: str | None = None
    #: Those that every model's lists kept to, such as `where price < 30`.
    list_rules: list[str] = []
    test: HeldOutSummary | None = None
    # Ratings
    #: The protocol that `metrics` and the pick are under: frozen or stream.
    main: str | None = None
    #: Test ratings in each group.
    groups: dict[str, int] = {}
    causal: bool = True


class ErrorProfile(BaseModel):
    """A rating model's errors under one protocol."""

    #: RMSE and MAE for each group of test ratings.
    groups: dict[str, dict[str, Estimate]] = {}
    windows: Windows
    #: The distribution of prediction minus rating.
    bins: list[float]
    shares: list[float]
    #: Whether the model took in the test's ratings as they came.
    updates: bool


class ModelResult(BaseModel):
    model: str
    settings: dict[str, Any]
    #: On the test events, and in the world if there is one; the mean over the seeds.
    metrics: dict[str, Estimate] = {}
    #: What the pick was made by.
    validation: dict[str, Estimate] = {}
    support: Support | None = None
    seconds: float = 0.0
    file: str | None = None
    curve: list[CurvePoint] = []
    protocols: dict[str, ErrorProfile] = {}
    error: str | None = None

    def record(self, scores: Scores, metrics: Iterable[str]) -> None:
        self.metrics = estimates(scores.test, metrics)
        self.validation = estimates(scores.validation, scores.validation)
        self.support, self.protocols = scores.support, scores.error_profiles()


@dataclass
class Scores:
    """One model's scores, as the verdict sees them."""

    validation: dict[str, Draws] = field(default_factory=dict)
    test: dict[str, Draws] = field(default_factory=dict)
    long_term: bool = False
    #: The share of its picks in the twin that the log does not support.
    unsupported: float | None = None
    support: Support | None = None
    #: Whether it is the ranker that runs now, which the others are to beat.
    incumbent: bool = False
    #: The same for all fits of one model, whatever their settings.
    family: str | None = None
    #: Whether a budget cut any of its fits short.
    undertrained: bool = False
    #: For a rating model. Their `groups` are still among the `test` draws.
    protocols: dict[str, ErrorProfile] = field(default_factory=dict)

    def error_profiles(self) -> dict[str, ErrorProfile]:
        for key, draws in self.test.items():
            protocol, _, rest = key.partition("/")
            if protocol in self.protocols:
                group, name = rest.split("/")
                self.protocols[protocol].groups.setdefault(group, {})[name] = draws.estimate()
        return self.protocols


class LogFacts(BaseModel):
    """What decides how far a log's numbers can be trusted."""

    #: Whether the items seem to have been recommended, and whether the log says so itself.
    recommended: bool
    recorded: bool
    negative_share: float
    unit: str
    logged_return: Estimate
    #: The same for each part of a goal, without its weight.
    logged_parts: dict[str, Estimate] = {}
    twin_fit: TwinFit | None
    twin_cut_short: bool = False
    #: What a return is the sum over.
    horizon: str = "per session"
    #: The standard deviation of a logged episode's return, over its mean.
    variation: float | None = None
    events: int = 0
    items: int = 0


class Verdict(BaseModel):
    #: Test the pick online, keep what runs now, or collect more data. None for ratings.
    action: Literal["test", "keep", "collect"] | None = None
    pick: str
    #: The pick, fitted again on the whole log; and its command, unless it is expected to lose.
    file: str | None = None
    command: str | None = None
    #: That the pick beats the logging policy; for ratings, that it beats the other models.
    confident: bool
    #: At most three, and then any others.
    reasons: list[str]
    notes: list[str] = []
    #: How to carry out the action.
    next_step: str | None = None
    #: The models from the best to the worst, and the metric that orders them.
    ordering: list[str]
    metric: str | None = None
    #: The pick's return a session, less that of what it is `against`.
    gain: Estimate | None = None
    gain_percent: Estimate | None = None
    #: None for a log of users' own choices.
    against: str | None = "the logging policy"
    #: For each arm of an online test to show that gain, with one episode for each user.
    users_needed: int | None = None
    #: The models that a budget cut short.
    undertrained: list[str] = []
    #: The pick's `metric` less each other model's, in paired intervals.
    pairs: dict[str, Estimate] = {}
    rl_helped: bool | None = None
    trust: dict[str, str] = {}

    @property
    def expected_to_lose(self) -> bool:
        lead = self.gain or self.pairs.get("current")
        return bool(lead and (lead.value or 0) < 0)


def estimates(draws: Mapping[str, Draws], names: Iterable[str]) -> dict[str, Estimate]:
    return {name: draws[name].estimate() for name in names if name in draws}


class Comparison(BaseModel):
    protocol: EvaluationProtocol
    #: The metrics to show first.
    headline: list[str]
    models: dict[str, ModelResult]
    references: dict[str, Estimate] | None = None
    #: By model and protocol: its RMSE with tags, less that without.
    tag_effects: dict[str, dict[str, Estimate]] = {}
    verdict: Verdict
    facts: LogFacts | None = None
    #: The saved twin, which `--world` takes.
    twin: str | None = None
    profile: Inspection | None = None
    #: A few users' next picks, by the pick.
    samples: list[Explanation] = []
    report: str | None = None


class Evaluation(BaseModel):
    model: str
    metrics: dict[str, Estimate] = {}
    #: The other model's metrics, or else `current`'s, and this one's less those, paired.
    against: dict[str, Estimate] | None = None
    differences: dict[str, Estimate] | None = None
    #: With scored candidates: the metrics of their own order.
    current: dict[str, Estimate] | None = None
    #: In a world: the return of each of its own loggers.
    references: dict[str, Estimate] | None = None
    held_out: HeldOutSummary | None = None
    support: Support | None = None
    #: For a rating model: its errors under the protocol asked for.
    protocols: dict[str, ErrorProfile] = {}

    @classmethod
    def of(
        cls, model: str, names: list[str], pair: Sequence[Scores], current: Scores | None = None
    ) -> Evaluation:
        own, rival = pair[0], pair[1] if len(pair) > 1 else current
        found = cls(model=model, support=own.support, protocols=own.error_profiles())
        found.metrics = estimates(own.test, names)
        found.current = estimates(current.test, names) if current else None
        if rival:
            gaps = {
                name: own.test[name] - rival.test[name] for name in own.test.keys() & rival.test
            }
            found.against, found.differences = estimates(rival.test, names), estimates(gaps, names)
        return found
