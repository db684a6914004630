"""`longplay evaluate`."""

from typing import Annotated, Any

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


@o.reading(o.FILE | o.USERS)
def evaluate(
    file: o.ModelFile,
    log: Annotated[str | None, Option("--log", metavar="LOG", help="Events to test on.")] = None,
    world: o.World = None,
    episodes: o.Episodes = 2000,
    metrics: o.Metrics = None,
    stream: o.Stream = False,
    against: Annotated[
        str | None, Option(metavar="FILE", help="Another model, to pair with.")
    ] = None,
    candidates: o.Candidates = None,
    explore: o.Explore = 0.0,
    task: Annotated[str | None, Option(help="If given, it must be the model's.")] = None,
    model: o.Trusted = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Score a model on new events, or in a world."""
    show(longplay.evaluate(**passed(locals())), json, "evaluation")
