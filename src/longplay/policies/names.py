"""The table of next-item models. A model's code is imported only when it is named."""

from pkgutil import resolve_name
from typing import Any

from longplay.errors import unknown

DEFAULT_MODEL = "cql"

MODELS = {
    "bc": "bc:BC",
    "cql": "cql:CQL",
    "sac": "sac:SAC",
    "popular": "popular:Popular",
    "recent": "recent:Recent",
    "random": "popular:Random",
}

#: What `compare` trains unless told otherwise.
DEFAULT_FIELD = ("cql", "bc", "sac", "popular", "recent", "random")


def model_class(name: str) -> Any:
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    return resolve_name(f"longplay.policies.{MODELS[name]}")
