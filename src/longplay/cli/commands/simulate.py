"""`longplay simulate`."""

from typing import Annotated

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show_frame


def simulate(
    world: o.World,
    out: Annotated[str, Option(metavar="LOG", help="A .csv or .parquet file.")],
    logger: Annotated[
        str | None, Option(help="expert, mixed (the default), random, greedy or oracle.")
    ] = None,
    events: Annotated[int, Option(help="Rows to write.")] = 10_000,
    users: Annotated[
        str | None, Option(metavar="TABLE", help="Where to write users' attributes.")
    ] = None,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Write a log from a simulated world."""
    show_frame(longplay.simulate(**passed(locals())), out, json, "events")
