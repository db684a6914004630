"""`longplay models`."""

import json as jsonlib
from typing import Annotated

from typer import Argument, Option

import longplay
from longplay.cli import options as o


def models(
    name: Annotated[str | None, Argument(help="Only this one, or your MODULE:CLASS.")] = None,
    task: Annotated[str | None, Option(help="next-item or ratings.")] = None,
    json: o.Json = False,
) -> None:
    """List the models and their settings."""
    from longplay.report.terminal import show_models

    found = longplay.models(task, name)
    if json:
        print(jsonlib.dumps({"models": found}, indent=2))
    else:
        show_models(found)
