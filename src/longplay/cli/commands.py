"""Each command's arguments. The work is done by the `longplay` function of the same name."""

from json import dumps
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show, show_frame, show_text
from longplay.errors import LongplayError

_INTERRUPTED = 130  # the shell's exit status for Ctrl-C


def demo(
    out: o.Folder = None, seed: o.Seed = 0, device: o.Device = "auto", json: o.Json = False
) -> None:
    """See what optimising the session is for, in a simulated world. Needs no download."""
    show(longplay.demo(**passed(locals())), json, "demo")


@o.reading(o.LOG)
def inspect(log: o.LogFile, settings: o.Set = None, json: o.Json = False, **reading: Any) -> None:
    """Say how a log is read, and which rules it gets."""
    show(longplay.inspect(**passed(locals())), json, "inspection")


@o.reading(o.RULES | o.LOG)
def compare(
    log: o.LogFile,
    models: Annotated[
        str | None, Option(help="Names joined by commas, or all; LABEL=NAME for a variant.")
    ] = None,
    task: o.Task = "next-item",
    stream: o.Stream = False,
    split: o.Split = "time",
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
    out: o.ModelOut,
    log: Annotated[str | None, Argument(metavar="LOG", help=o.LOG_HELP)] = None,
    model: o.ModelName = None,
    task: o.Task = "next-item",
    from_: Annotated[
        str | None, Option("--from", metavar="FILE", help="A model to go on from.")
    ] = None,
    retire: Annotated[
        str | None,
        Option(metavar="ITEMS", help="Never show these: a file, or ids joined by commas."),
    ] = None,
    forget: Annotated[
        str | None,
        Option(metavar="USERS", help="Erase these: a file, or ids joined by commas."),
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
    fit, events = card.fit, card.origin.trained_events
    if fit.interrupted:
        raise Exit(_INTERRUPTED)
    record = {"model": card.model, "seconds": fit.seconds, "transitions": fit.transitions}
    if log:
        done = f"Fitted {card.model} on {events:,} events in {fit.seconds:.1f} s."
    else:
        done = f"Updated {card.model} with no new events. It has {card.n_items:,} items."
    show_text(record | {"file": out}, json, [f"{done} Wrote {out}."])


@o.reading(o.LOG)
def tune(
    log: o.LogFile,
    budget: Annotated[
        float, Option(metavar="SECONDS", help="Time for the search and the final fit.")
    ],
    out: o.ModelOut,
    model: o.ModelName = None,
    metric: Annotated[str | None, Option(help="By default twin, ndcg_liked@10 or rmse.")] = None,
    task: o.Task = "next-item",
    split: o.Split = "time",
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
    found = longplay.models(task, name)
    if json:
        print(dumps({"models": found}, indent=2))
    else:
        show(found, False, "models")


@o.reading(o.RULES | o.FILE)
def recommend(
    file: o.ModelFile,
    users: Annotated[list[str] | None, Option("--user", metavar="ID", help="Repeatable.")] = None,
    history: Annotated[str | None, Option(metavar="LOG", help="Recent events.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="Every stored user.")] = False,
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10,
    allow: Annotated[
        str | None, Option(metavar="ITEMS", help="A file, or ids joined by commas.")
    ] = None,
    candidates: o.Candidates = None,
    attributes: o.Attributes = None,
    context: o.Context = None,
    titles: o.Titles = False,
    exact: Annotated[bool, Option("--exact", help="Score every item, however many.")] = False,
    out: o.TableOut = None,
    ray: o.Ray = None,
    model: o.Trusted = None,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """List the best items: user, rank, item, score."""
    if all_users == bool(users or history) and (all_users or not candidates):
        raise LongplayError("Give one of --user, --history, --all-users and --candidates.")
    show_frame(longplay.recommend(**passed(locals(), "all_users")), out, json, "recommendations")


@o.reading(o.RULES)
def similar(
    file: o.ModelFile,
    item: Annotated[list[str] | None, Option(metavar="ID", help="Or a title. Repeatable.")] = None,
    all_items: Annotated[bool, Option("--all-items", help="Every item.")] = False,
    k: Annotated[int, Option("-k", help="Similar items for each.")] = 10,
    titles: o.Titles = False,
    out: o.TableOut = None,
    model: o.Trusted = None,
    json: o.Json = False,
    **reading: Any,
) -> None:
    """List the items that are most alike: item, rank, similar, score."""
    show_frame(longplay.similar(**passed(locals())), out, json, "similar")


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


@o.reading(o.FILE)
def predict(
    file: o.ModelFile,
    pairs: Annotated[
        str, Argument(metavar="PAIRS", help="Users and items, with or without times.")
    ],
    stream: o.Stream = False,
    rounded: Annotated[bool, Option("--round", help="Round to the steps of the scale.")] = False,
    out: o.TableOut = None,
    model: o.Trusted = None,
    device: o.Device = "auto",
    json: o.Json = False,
    **reading: Any,
) -> None:
    """Predict ratings: user, item, prediction."""
    show_frame(longplay.predict(**passed(locals())), out, json, "predictions")


def serve(
    file: o.ModelFile,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: int = 8000,
    token: Annotated[str | None, Option(help="A bearer token. Better: set LONGPLAY_TOKEN.")] = None,
    explore: o.Explore = 0.0,
    log: Annotated[
        str | None, Option(metavar="FILE", help="Append decisions, feedback and events here.")
    ] = None,
    store: Annotated[
        str | None,
        Option(metavar="FILE_OR_URL", help="Users' recent events: a file, or redis://..."),
    ] = None,
    challenger: Annotated[
        str | None, Option(metavar="FILE", help="A second model, for an online test.")
    ] = None,
    share: Annotated[
        float | None, Option(help="The challenger's share of the users.", show_default="0.1")
    ] = None,
    salt: Annotated[str, Option(help="Any text. A new one splits the users afresh.")] = "",
    model: o.Trusted = None,
    device: o.Device = "auto",
) -> None:
    """Serve a model over HTTP, with a page to try it on."""
    longplay.serve(**passed(locals()))


def experiment(
    log: Annotated[str, Argument(metavar="LOG", help="What `serve --log` wrote, or its folder.")],
    out: Annotated[
        str | None, Option(metavar="PAGE.html", help="By default, in a new numbered folder.")
    ] = None,
    json: o.Json = False,
) -> None:
    """Judge the online test of `serve --challenger`. Look as often as you like."""
    show(longplay.experiment(**passed(locals())), json, "experiment")


def export(
    file: o.ModelFile,
    out: Annotated[str, Option(metavar="MODEL.onnx|VECTORS.parquet")],
    model: o.Trusted = None,
) -> None:
    """Write a network model as ONNX, or any model's item vectors."""
    longplay.export(**passed(locals()))
    print(f"Wrote {out}.")


@o.reading(o.RULES | o.FILE | o.USERS)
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
    show_text({"problems": problems}, json, problems or ["All is well."])
    raise Exit(1 if problems else 0)


data = Typer(help="Public data sets. A set's name works wherever LOG does.", no_args_is_help=True)


@data.command("list")
def data_list(json: o.Json = False) -> None:
    """List the sets, with their licences."""
    sets = longplay.data("list")
    lines = (f"{name:22} {each['about']}\n{'':22} {each['licence']}" for name, each in sets.items())
    show_text(sets, json, lines)


@data.command("get")
def data_get(name: str, json: o.Json = False) -> None:
    """Download a set into the cache, which is LONGPLAY_DATA if that is set."""
    files = longplay.data("get", name)
    show_text(files, json, (f"{role}: {path}" for role, path in files.items()))
