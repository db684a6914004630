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
    """

    #: `module:name` in this package. It is imported when it is first used.
    code: str
    estimand: Estimand
    needs_twin: bool = True
    #: Whether it uses importance weights, and so needs logged picks that match the policy's.
    weighted: bool = False
    #: Whether it is also given for each part of a compound goal.
    by_part: bool = False

    @property
    def method(self) -> Any:
        return resolve_name(f"{__package__}.{self.code}")


ESTIMATORS = {
    "ips": Estimator("per_step:ips", "step", needs_twin=False, weighted=True),
    "snips": Estimator("per_step:snips", "step", needs_twin=False, weighted=True, by_part=True),
    "dm": Estimator("per_step:direct", "step"),
    "dr": Estimator("per_step:doubly_robust", "step", weighted=True),
    "fqe": Estimator("fqe:FittedQ", "return"),
    "twin": Estimator("twin_rollouts:TwinRollouts", "return", by_part=True),
}
#: The one that picks a model where there is no world to test it in.
DECIDING = "twin"


def estimators_of(estimand: Estimand, among: Container[str] = ESTIMATORS) -> list[str]:
    return [name for name in ESTIMATORS if name in among and ESTIMATORS[name].estimand == estimand]
