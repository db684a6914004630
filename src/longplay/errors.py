"""How a user is told of trouble: the one exception for mistakes they can mend, and the logger."""

import logging
import sysconfig
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

logger = logging.getLogger("longplay")


class LongplayError(ValueError):
    """Bad input or settings. The message names the cause and the remedy."""


def unknown(kind: str, name: str, known: Iterable[str]) -> LongplayError:
    """The error for a name that does not exist, with the nearest one that does.

    >>> str(unknown("model", "cqll", ["bc", "cql"]))
    "Unknown model 'cqll'. Did you mean 'cql'? Choose from: bc, cql."
    """
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return LongplayError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def in_words(error: Exception) -> str:
    """With the last line of the user's own code that it passed through, if there is one.

    >>> in_words(LongplayError("Give a log.")), in_words(KeyError("x"))
    ('Give a log.', "KeyError: 'x'")
    """
    text = str(error) if isinstance(error, LongplayError) else f"{type(error).__name__}: {error}"
    libraries = str(Path(__file__).parent), *map(sysconfig.get_path, ("stdlib", "purelib")), "<"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith(libraries)]
    return f"{text} (in {own[-1].filename}, line {own[-1].lineno})" if own else text


def need_extra(module: str, extra: str) -> Any:
    """Import a module that only one of longplay's extras installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise LongplayError(
            f"This needs {error.name}. In a clone of longplay, run: pip install '.[{extra}]'"
        ) from None
