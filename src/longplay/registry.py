"""Find a model's class by its name."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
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
    #: Added to the error for a name that is not among them.
    otherwise: str = ""

    def find(self, name: str) -> Any:
        if ":" in name:
            return users_class(name)
        if name not in self.classes:
            raise LongplayError(
                f"{unknown(f'{self.task} model', name, self.classes)}{self.otherwise}"
            )
        return resolve_name(f"{self.package}.{self.classes[name]}")


def users_class(name: str) -> Any:
    """Import `module:Class`, looking in the current folder last."""
    module, _, member = name.partition(":")
    if module.endswith(".py") or not member.replace(".", "_").isidentifier():
        raise LongplayError(
            f"Write {name} as module:Class, with no .py. Only built-in worlds have populations."
        )
    look_in(Path.cwd())
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        absent = isinstance(error, ModuleNotFoundError) and module.startswith(error.name or "")
        remedy = " Put its module in this folder or on PYTHONPATH." * absent
        raise LongplayError(f"Cannot import {name}: {error}.{remedy}") from None


def look_in(folder: Path) -> None:
    """For users' modules, from now on."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def source_files(name: str) -> list[Path]:
    """The code that a user's `module:Class` may rest on: its package, or the modules beside it."""
    users_class(name)
    top = sys.modules[name.partition(":")[0].partition(".")[0]]
    if hasattr(top, "__path__"):
        return sorted(file for folder in top.__path__ for file in Path(folder).rglob("*.py"))
    return sorted(Path(top.__file__).parent.glob("*.py")) if hasattr(top, "__file__") else []  # type: ignore[arg-type]
