"""Checked settings: the base class of every config, and the reading of `--set` values."""

import tomllib
from collections.abc import Mapping
from importlib.resources.abc import Traversable
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from longplay.errors import LongplayError, unknown


class Settings(BaseModel):
    """A frozen group of settings that rejects names it does not have."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)
    #: What `tune` may vary: a tuple is a range on a log scale, and a list is a choice.
    search: ClassVar[dict[str, Any]] = {}

    #: Settings of earlier releases, and what to do in their place.
    removed: ClassVar[dict[str, str]] = {}

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Check `values`, which may be text from a command line."""
        for key in values:
            if key in cls.removed:
                raise LongplayError(f"The setting {key} is gone. {cls.removed[key]}")
            if key not in cls.model_fields:
                raise unknown("setting", key, cls.model_fields)
        try:
            return cls(**values)
        except ValidationError as error:
            first = error.errors()[0]
            where = f" {first['loc'][0]}={str(first['input'])[:40]}" if first["loc"] else ""
            raise LongplayError(f"Bad setting{where}: {first['msg']}.") from None


def read_toml(path: Traversable, kind: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise LongplayError(f"Cannot read the {kind} {path}: {error}") from None
