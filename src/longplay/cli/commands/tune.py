"""`longplay tune`."""

from typing import Annotated, Any

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


@o.reading(o.LOG)
def tune(
    log: o.LogFile,
    budget: Annotated[
        float, Option(metavar="SECONDS", help="Time for the search and the final fit.")
    ],
    out: Annotated[str, Option(metavar="FILE", help="The model file to write.")],
    model: Annotated[str | None, Option(metavar="NAME", help="See `longplay models`.")] = None,
    metric: Annotated[str | None, Option(help="By default twin, ndcg_liked@10 or rmse.")] = None,
    task: o.Task = "next-item",
    split: Annotated[str, Option(help="time, last or random.")] = "time",
    settings: o.Set = None,
    ray: o.Ray = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Search a model's settings on validation events, and fit the best."""
    show(longplay.tune(**passed(locals())), json, "tuning")
