"""Turn an interaction log into a recommender that optimises the whole session."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from longplay.errors import LongplayError as LongplayError

if TYPE_CHECKING:
    from longplay.api.deploying import export, serve  # noqa: F401
    from longplay.api.estimating import estimate  # noqa: F401
    from longplay.api.explaining import explain  # noqa: F401
    from longplay.api.fitting import models, train  # noqa: F401
    from longplay.api.judging import compare, demo, evaluate  # noqa: F401
    from longplay.api.logs import data, inspect  # noqa: F401
    from longplay.api.research import check, open_world, study, tune  # noqa: F401
    from longplay.api.using import load, predict, recommend  # noqa: F401
    from longplay.api.worlds import simulate  # noqa: F401
    from longplay.datasets.log_reader import read_log  # noqa: F401

_HOMES = {
    "api.deploying": "export serve",
    "api.estimating": "estimate",
    "api.explaining": "explain",
    "api.fitting": "models train",
    "api.judging": "compare demo evaluate",
    "api.logs": "data inspect",
    "api.research": "check open_world study tune",
    "api.using": "load predict recommend",
    "api.worlds": "simulate",
    "datasets.log_reader": "read_log",
}


def __getattr__(name: str) -> Any:
    """Import a function on first use, so that each command loads only what it needs."""
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"longplay.{home}"), name)
    raise AttributeError(f"module 'longplay' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["LongplayError", *" ".join(_HOMES.values()).split()]
