"""`longplay compare`."""

from typing import Annotated, Any

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


@o.reading(o.LOG)
def compare(
    log: o.LogFile,
    models: Annotated[
        str | None, Option(help="Names joined by commas, or all; LABEL=NAME for a variant.")
    ] = None,
    task: o.Task = "next-item",
    stream: o.Stream = False,
    split: Annotated[str, Option(help="time, last or random.")] = "time",
    valid: Annotated[str | None, Option(metavar="LOG", help="Your own validation events.")] = None,
    test: Annotated[str | None, Option(metavar="LOG", help="Your own test events.")] = None,
    world: o.World = None,
    episodes: o.Episodes = 2000,
    metrics: o.Metrics = None,
    candidates: o.Candidates = None,
    seeds: Annotated[int, Option(help="Fits of each model.")] = 1,
    settings: o.Set = None,
    budget: o.Budget = None,
    out: o.Folder = None,
    refit: Annotated[bool, Option(help="Fit the pick again on the whole log.")] = True,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Train several models, score them, pick one, and write a report."""
    show(longplay.compare(**passed(locals())), json, "comparison")
