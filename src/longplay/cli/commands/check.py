"""`longplay check`."""

import json as jsonlib
from typing import Annotated

from typer import Argument, Exit

import longplay
from longplay.cli import options as o


def check(name: Annotated[str, Argument(metavar="MODULE:CLASS")], json: o.Json = False) -> None:
    """Say what your own policy or world breaks of its protocol."""
    problems = longplay.check(name)
    print(
        jsonlib.dumps({"problems": problems}) if json else "\n".join(problems or ["All is well."])
    )
    raise Exit(1 if problems else 0)
