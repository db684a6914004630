"""`longplay train`."""

import json as jsonlib
from typing import Annotated, Any

from typer import Argument, Exit, Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed

_INTERRUPTED = 130  # the shell's exit status for Ctrl-C


@o.reading(o.LOG)
def train(
    out: Annotated[str, Option(metavar="FILE", help="The model file to write.")],
    log: Annotated[str | None, Argument(metavar="LOG", help=o.LOG_HELP)] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="See `longplay models`.")] = None,
    task: o.Task = "next-item",
    from_: Annotated[
        str | None, Option("--from", metavar="FILE", help="A model to go on from.")
    ] = None,
    retire: Annotated[
        str | None,
        Option(metavar="ITEMS", help="Never show these: a file, or ids joined by commas."),
    ] = None,
    settings: o.Set = None,
    budget: o.Budget = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Fit one model on the whole log."""
    card = longplay.train(**passed(locals())).card
    seconds, transitions = card.fit.seconds, card.fit.transitions
    if card.fit.interrupted:
        raise Exit(_INTERRUPTED)
    if json:
        print(
            jsonlib.dumps(
                {"model": card.model, "seconds": seconds, "transitions": transitions, "file": out}
            )
        )
    elif not log:
        print(
            f"Updated {card.model} with no new events. It has {card.n_items:,} items. Wrote {out}."
        )
    else:
        events = card.origin.trained_events
        print(f"Fitted {card.model} on {events:,} events in {seconds:.1f} s. Wrote {out}.")
