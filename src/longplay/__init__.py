"""Turn an interaction log into a recommender that optimises the whole session."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from longplay.errors import LongplayError

if TYPE_CHECKING:
    from longplay.api import (
        check,
        compare,
        demo,
        evaluate,
        inspect,
        load,
        models,
        predict,
        read_log,
        recommend,
        simulate,
        train,
    )

__all__ = [
    "LongplayError",
    "check",
    "compare",
    "demo",
    "evaluate",
    "inspect",
    "load",
    "models",
    "predict",
    "read_log",
    "recommend",
    "simulate",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import the functions on first use, so that `longplay --help` is quick."""
    if name in __all__:
        return getattr(import_module("longplay.api"), name)
    raise AttributeError(f"module 'longplay' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
