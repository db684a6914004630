"""`longplay explain`."""

from typing import Annotated, Any

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


@o.reading(o.FILE)
def explain(
    file: o.ModelFile,
    user: Annotated[str | None, Option(metavar="ID")] = None,
    history: Annotated[str | None, Option(metavar="LOG", help="One user's recent events.")] = None,
    item: Annotated[
        str | None, Option(metavar="ID", help="Or a title. By default, the top pick.")
    ] = None,
    attributes: o.Attributes = None,
    context: o.Context = None,
    overall: Annotated[bool, Option("--overall", help="How the policy behaves.")] = False,
    world: o.World = None,
    logger: Annotated[str, Option(help="Whose session to plot beside the model's.")] = "mixed",
    out: Annotated[str | None, Option(metavar="HTML", help="A page for --overall's plots.")] = None,
    model: o.Trusted = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Say why a user gets an item, or how a policy behaves."""
    show(longplay.explain(**passed(locals())), json, "explanation")
