"""The table of off-policy estimators. Each name is also a metric."""

from collections.abc import Container
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

Estimand = Literal["step", "return"]


class Estimator(NamedTuple):
    """The first line of `method`'s docstring tells the report's readers what it estimates.

    Of the feedback per step: a function from the test's `WeightedSteps` and a `Resampler` to `Draws`.
    Of an episode's return: a class that is built once from `LoggedData`, which has no test event.
    Its `estimate(TargetPolicy)` gives a list of `Draws`, for the return and then any goal's parts;
    and the share of the policy's picks that the log does not support, or None.
    One that `corrects_twin` is built and called as `SequentialDR` is.
    """

    #: `module:name` in this package. It is imported when it is first used.
    code: str
    estimand: Estimand
    needs_twin: bool = True
    #: Whether it uses importance weights, and so needs logged picks that match the policy's.
    weighted: bool = False
    #: Whether it is also given for each part of a compound goal.
    by_part: bool = False
    #: Whether it adjusts the twin's return by the events of the part that is being scored.
    corrects_twin: bool = False
    #: Whether it is computed when no metric is named.
    default: bool = True

    @property
    def method(self) -> Any:
        return resolve_name(f"{__package__}.{self.code}")


ESTIMATORS = {
    "ips": Estimator("per_step:ips", "step", needs_twin=False, weighted=True),
    "snips": Estimator("per_step:snips", "step", needs_twin=False, weighted=True, by_part=True),
    "dm": Estimator("per_step:direct", "step"),
    "dr": Estimator("per_step:doubly_robust", "step", weighted=True),
    "fqe": Estimator("fqe:FittedQ", "return", default=False),
    "twin": Estimator("twin_rollouts:TwinRollouts", "return", by_part=True),
    "sdr": Estimator("sequential:SequentialDR", "return", corrects_twin=True),
}
#: The one that picks a model where there is no world to test it in.
DECIDING = "sdr"
#: The twin's own return, which that one corrects.
SIMULATED = "twin"


def default_estimators() -> list[str]:
    return [name for name, each in ESTIMATORS.items() if each.default]


def estimators_of(estimand: Estimand, among: Container[str] = ESTIMATORS) -> list[str]:
    return [name for name in ESTIMATORS if name in among and ESTIMATORS[name].estimand == estimand]
