"""`longplay study`."""

from typing import Annotated

from typer import Argument, Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


def study(
    study: Annotated[
        str,
        Argument(
            help="A TOML file, or metric-audit, verdict, algorithms, mdp-setups, lastfm or tag-ddpg."
        ),
    ],
    out: Annotated[
        str | None, Option(metavar="DIR", help="A study resumes from its folder.")
    ] = None,
    quick: Annotated[bool, Option("--quick", help="Run it at a small size.")] = False,
    data: Annotated[str | None, Option(metavar="DIR", help="The data set's folder.")] = None,
    cache: Annotated[
        str | None, Option(metavar="DIR", help="Fits to share between studies.")
    ] = None,
    ray: o.Ray = None,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Run a grid of logs, models, settings and seeds."""
    show(longplay.study(**passed(locals())), json, "study")
