"""Find a model's class by its name."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from longplay.errors import LongplayError, unknown


@dataclass(frozen=True)
class ModelTable:
    """A task's models. A model's code is imported only when it is named."""

    task: str
    package: str
    classes: Mapping[str, str]
    #: What `compare` trains unless told otherwise. The first is the task's default.
    field: tuple[str, ...]

    def find(self, name: str) -> Any:
        if ":" in name:
            return users_class(name)
        if name not in self.classes:
            raise unknown(f"{self.task} model", name, self.classes)
        return resolve_name(f"{self.package}.{self.classes[name]}")


def users_class(name: str) -> Any:
    """Import `module:Class`, looking in the current folder last."""
    if (here := os.getcwd()) not in sys.path:  # noqa: PTH109
        sys.path.append(here)
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise LongplayError(
            f"Cannot import {name}: {error}. Put its module in this folder or on PYTHONPATH."
        ) from None
