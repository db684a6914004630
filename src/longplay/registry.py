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
    if not names_a_class(name):
        raise LongplayError(
            f"Write {name} as module:Class, with no .py. Only built-in worlds have populations."
        )
    return _imported(name)


def names_a_class(name: str) -> bool:
    """
    >>> [names_a_class(name) for name in ("mine:Policy", "mine.py:Policy", "mine:Feed-v0")]
    [True, False, False]
    """
    module, _, member = name.partition(":")
    return not module.endswith(".py") and member.replace(".", "_").isidentifier()


def users_module(name: str) -> Any:
    """Import the module of `module:anything`, as `users_class` would."""
    module = name.partition(":")[0]
    if module.endswith(".py"):
        raise LongplayError(f"Write {name} with no .py.")
    return _imported(f"{module}:")


def _imported(name: str) -> Any:
    module = name.partition(":")[0]
    look_in(Path.cwd())
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        absent = isinstance(error, ModuleNotFoundError) and module.startswith(error.name or "")
        remedy = " Put its module in this folder or on PYTHONPATH." * absent
        raise LongplayError(f"Cannot import {name.removesuffix(':')}: {error}.{remedy}") from None


def look_in(folder: Path) -> None:
    """For users' modules, from now on."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def source_files(name: str) -> list[Path]:
    """The code that a user's `module:Class` may rest on: its package, or the modules beside it."""
    users_class(name) if names_a_class(name) else users_module(name)
    top = sys.modules[name.partition(":")[0].partition(".")[0]]
    if hasattr(top, "__path__"):
        return sorted(file for folder in top.__path__ for file in Path(folder).rglob("*.py"))
    return sorted(Path(top.__file__).parent.glob("*.py")) if hasattr(top, "__file__") else []  # type: ignore[arg-type]
