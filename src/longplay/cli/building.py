"""Commands that make a model of a log."""

import json as jsonlib
from typing import Annotated, Any

from typer import Argument, Exit, Option

import longplay
from longplay.cli import options as o
from longplay.cli.calling import passed, show

_INTERRUPTED = 130  # the shell's exit status for Ctrl-C


def demo(
    out: o.Folder = None, seed: o.Seed = 0, device: o.Device = "auto", json: o.Json = False
) -> None:
    """See what optimising the session is for, in a simulated world. Needs no download."""
    show(longplay.demo(**passed(locals())), json, "demo")


@o.reading(o.LOG)
def inspect(
    log: o.LogFile,
    settings: o.Set = None,
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Say how a log is read, and which rules it gets."""
    show(longplay.inspect(**passed(locals())), json, "inspection")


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


COMMANDS: list[Any] = [demo, inspect, compare, train, tune, models]
