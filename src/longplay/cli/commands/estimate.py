"""`longplay estimate`."""

from typing import Annotated, Any

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


@o.reading(o.FILE | o.GOAL)
def estimate(
    log: o.LogFile,
    policy: Annotated[
        str, Option(metavar="TABLE", help="Item, position, probability; or the policy's own log.")
    ],
    seed: o.Seed = 0,
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Estimate the feedback of a policy that is given as a table, from a log with propensities."""
    show(longplay.estimate(**passed(locals())), json, "estimate")
