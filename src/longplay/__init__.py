"""Turn an interaction log into a recommender that optimises the whole session."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from longplay.errors import LongplayError as LongplayError

if TYPE_CHECKING:
    from longplay.api.compare import compare as compare
    from longplay.api.data import data as data
    from longplay.api.demo import demo as demo
    from longplay.api.estimate import estimate as estimate
    from longplay.api.evaluate import evaluate as evaluate
    from longplay.api.experiment import experiment as experiment
    from longplay.api.explain import explain as explain
    from longplay.api.export import export as export
    from longplay.api.inspect import inspect as inspect
    from longplay.api.models import models as models
    from longplay.api.predict import predict as predict
    from longplay.api.recommend import recommend as recommend
    from longplay.api.serve import serve as serve
    from longplay.api.similar import similar as similar
    from longplay.api.simulate import simulate as simulate
    from longplay.api.study import study as study
    from longplay.api.train import train as train
    from longplay.api.tune import tune as tune
    from longplay.datasets.log_reader import read_log as read_log
    from longplay.evaluation.world_scores import any_world as open_world  # noqa: F401
    from longplay.tasks import load as load
    from longplay.testing import check as check

_FUNCTIONS = (
    "compare data demo estimate evaluate experiment explain export inspect models predict "
    "recommend serve similar simulate study train tune"
)
_HOMES = {name: f"api.{name}:{name}" for name in _FUNCTIONS.split()} | {
    "check": "testing:check",
    "load": "tasks:load",
    "open_world": "evaluation.world_scores:any_world",
    "read_log": "datasets.log_reader:read_log",
}


def __getattr__(name: str) -> Any:
    """Import a function on first use, so that each command loads only what it needs."""
    if name not in _HOMES:
        raise AttributeError(f"module 'longplay' has no attribute {name!r}")
    return resolve_name(f"longplay.{_HOMES[name]}")


def __dir__() -> list[str]:
    return ["LongplayError", *_HOMES]
