"""Commands for evaluation and experiments."""

import json as jsonlib
from typing import Annotated, Any

from typer import Argument, Exit, Option

import longplay
from longplay.cli import options as o
from longplay.cli.calling import passed, show, show_frame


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


def check(name: Annotated[str, Argument(metavar="MODULE:CLASS")], json: o.Json = False) -> None:
    """Say what your own policy or world breaks of its protocol."""
    problems = longplay.check(name)
    print(
        jsonlib.dumps({"problems": problems}) if json else "\n".join(problems or ["All is well."])
    )
    raise Exit(1 if problems else 0)


COMMANDS: list[Any] = [evaluate, estimate, simulate, study, check]
