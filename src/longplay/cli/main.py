"""The `longplay` command. Each subcommand passes its arguments to the function of its name."""

import io
import json as jsonlib
import logging
import sys
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import longplay
from longplay.cli import options as o
from longplay.errors import LongplayError

app = Typer(
    help="Turn an interaction log into a recommender that optimises the whole session.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    logger = logging.getLogger("longplay")
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids and titles are any text, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except LongplayError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print(
            "Error: out of memory. Try --min-events, a smaller model, or part of the log.",
            file=sys.stderr,
        )
        sys.exit(2)


def _passed(arguments: dict[str, Any], *kept_back: str) -> dict[str, Any]:
    """A command's arguments as its function takes them."""
    passed = {name: value for name, value in arguments.items() if name not in ("json", *kept_back)}
    if "settings" in passed:
        passed["settings"] = o.parse_settings(passed["settings"])
    return passed


def _show(result: Any, as_json: bool, view: str) -> None:
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        from longplay.report import terminal

        getattr(terminal, f"show_{view}")(result)


def _show_frame(frame: Any, out: str | None, as_json: bool, key: str) -> None:
    from longplay.tables.writing import as_csv

    if as_json:
        print(jsonlib.dumps({"rows": len(frame), "file": out} if out else {key: frame.to_dicts()}))
    elif out:
        print(f"Wrote {len(frame):,} rows to {out}.")
    else:
        print(as_csv(frame), end="")


@app.command()
def demo(
    out: o.Folder = None, seed: o.Seed = 0, device: o.Device = "auto", json: o.Json = False
) -> None:
    """See what optimising the session is for, in a simulated world. Needs no download."""
    _show(longplay.demo(**_passed(locals())), json, "demo")


@app.command()
def inspect(
    log: o.LogFile,
    settings: o.Set = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    items: o.Items = None,
    tags: o.Tags = None,
    tag_names: o.TagNames = None,
    min_events: o.MinEvents = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    json: o.Json = False,
) -> None:
    """Say how a log is read, and which rules it gets."""
    _show(longplay.inspect(**_passed(locals())), json, "inspection")


@app.command()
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
    seeds: Annotated[int, Option(help="Fits of each model.")] = 1,
    settings: o.Set = None,
    budget: o.Budget = None,
    out: o.Folder = None,
    refit: Annotated[bool, Option(help="Fit the pick again on the whole log.")] = True,
    columns: o.Columns = None,
    weights: o.Weights = None,
    items: o.Items = None,
    tags: o.Tags = None,
    tag_names: o.TagNames = None,
    min_events: o.MinEvents = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Train several models, score them, pick one, and write a report."""
    _show(longplay.compare(**_passed(locals())), json, "comparison")


@app.command()
def train(
    log: o.LogFile,
    out: Annotated[str, Option(metavar="FILE", help="The model file to write.")],
    model: Annotated[str | None, Option(metavar="NAME", help="See `longplay models`.")] = None,
    task: o.Task = "next-item",
    settings: o.Set = None,
    budget: o.Budget = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    items: o.Items = None,
    tags: o.Tags = None,
    tag_names: o.TagNames = None,
    min_events: o.MinEvents = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Fit one model on the whole log."""
    card = longplay.train(**_passed(locals())).card
    seconds, transitions = card.fit.seconds, card.fit.transitions
    if json:
        print(
            jsonlib.dumps(
                {"model": card.model, "seconds": seconds, "transitions": transitions, "file": out}
            )
        )
    else:
        print(
            f"Fitted {card.model} on {transitions:,} transitions in {seconds:.1f} s. Wrote {out}."
        )


@app.command()
def recommend(
    file: o.ModelFile,
    users: Annotated[list[str] | None, Option("--user", metavar="ID", help="Repeatable.")] = None,
    history: Annotated[str | None, Option(metavar="LOG", help="Recent events.")] = None,
    all_users: Annotated[bool, Option("--all-users", help="Every stored user.")] = False,
    k: Annotated[int, Option("-k", help="Items for each user.")] = 10,
    allow: Annotated[
        str | None, Option(metavar="ITEMS", help="A file, or ids joined by commas.")
    ] = None,
    out: o.TableOut = None,
    ray: o.Ray = None,
    model: o.Trusted = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """List the best items: user, rank, item, score."""
    if all_users == bool(users or history):
        raise LongplayError("Give one of --user, --history and --all-users.")
    _show_frame(longplay.recommend(**_passed(locals(), "all_users")), out, json, "recommendations")


@app.command()
def predict(
    file: o.ModelFile,
    pairs: Annotated[
        str, Argument(metavar="PAIRS", help="Users and items, with or without times.")
    ],
    stream: o.Stream = False,
    rounded: Annotated[bool, Option("--round", help="Round to the steps of the scale.")] = False,
    out: o.TableOut = None,
    model: o.Trusted = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Predict ratings: user, item, prediction."""
    _show_frame(longplay.predict(**_passed(locals())), out, json, "predictions")


@app.command()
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
    explore: o.Explore = 0.0,
    task: Annotated[str | None, Option(help="If given, it must be the model's.")] = None,
    model: o.Trusted = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Score a model on new events, or in a world."""
    _show(longplay.evaluate(**_passed(locals())), json, "evaluation")


@app.command()
def simulate(
    world: o.World,
    out: Annotated[str, Option(metavar="LOG", help="A .csv or .parquet file.")],
    logger: Annotated[str, Option(help="expert, mixed, random, greedy or oracle.")] = "mixed",
    events: Annotated[int, Option(help="Rows to write.")] = 10_000,
    seed: o.Seed = 0,
    json: o.Json = False,
) -> None:
    """Write a log from a simulated world."""
    _show_frame(longplay.simulate(**_passed(locals())), out, json, "events")


@app.command()
def models(
    task: Annotated[str | None, Option(help="next-item or ratings.")] = None, json: o.Json = False
) -> None:
    """List the models and their settings."""
    from longplay.report.terminal import show_models

    if json:
        print(jsonlib.dumps({"models": longplay.models(task)}, indent=2))
    else:
        show_models(longplay.models(task))


@app.command()
def check(name: Annotated[str, Argument(metavar="MODULE:CLASS")], json: o.Json = False) -> None:
    """Say what your own policy or world breaks of its protocol."""
    problems = longplay.check(name)
    print(
        jsonlib.dumps({"problems": problems}) if json else "\n".join(problems or ["All is well."])
    )
    raise Exit(1 if problems else 0)


@app.command()
def explain(
    file: o.ModelFile,
    user: Annotated[str | None, Option(metavar="ID")] = None,
    history: Annotated[str | None, Option(metavar="LOG", help="One user's recent events.")] = None,
    item: Annotated[str | None, Option(metavar="ID", help="By default, the top pick.")] = None,
    overall: Annotated[bool, Option("--overall", help="How the policy behaves.")] = False,
    world: o.World = None,
    logger: Annotated[str, Option(help="Whose session to plot beside the model's.")] = "mixed",
    out: Annotated[str | None, Option(metavar="HTML", help="A page for --overall's plots.")] = None,
    model: o.Trusted = None,
    columns: o.Columns = None,
    weights: o.Weights = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Say why a user gets an item, or how a policy behaves."""
    _show(longplay.explain(**_passed(locals())), json, "explanation")


@app.command()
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
    columns: o.Columns = None,
    weights: o.Weights = None,
    items: o.Items = None,
    tags: o.Tags = None,
    tag_names: o.TagNames = None,
    min_events: o.MinEvents = None,
    encoding: o.Encoding = None,
    separator: o.Separator = None,
    time_format: o.TimeFormat = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    json: o.Json = False,
) -> None:
    """Search a model's settings on validation events, and fit the best."""
    _show(longplay.tune(**_passed(locals())), json, "tuning")


@app.command()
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
    json: o.Json = False,
) -> None:
    """Run a grid of logs, models, settings and seeds."""
    _show(longplay.study(**_passed(locals())), json, "study")


@app.command()
def serve(
    file: o.ModelFile,
    host: Annotated[str, Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: int = 8000,
    token: Annotated[str | None, Option(help="A bearer token. Better: set LONGPLAY_TOKEN.")] = None,
    explore: o.Explore = 0.0,
    log: Annotated[
        str | None, Option(metavar="FILE", help="Append decisions and feedback here.")
    ] = None,
    model: o.Trusted = None,
    device: o.Device = "auto",
) -> None:
    """Serve a model over HTTP, with a page to try it on."""
    longplay.serve(**_passed(locals()))


@app.command()
def export(
    file: o.ModelFile,
    out: Annotated[str, Option(metavar="MODEL.onnx")],
    model: o.Trusted = None,
) -> None:
    """Write a network model as ONNX."""
    longplay.export(**_passed(locals()))
    print(f"Wrote {out}.")


data = Typer(help="Public data sets. A set's name works wherever LOG does.", no_args_is_help=True)
app.add_typer(data, name="data")


@data.command("list")
def data_list(json: o.Json = False) -> None:
    """List the sets, with their licences."""
    sets = longplay.data("list")
    lines = (f"{name:22} {each['about']}\n{'':22} {each['licence']}" for name, each in sets.items())
    print(jsonlib.dumps(sets) if json else "\n".join(lines))


@data.command("get")
def data_get(name: str, json: o.Json = False) -> None:
    """Download a set into the cache, which is LONGPLAY_DATA if that is set."""
    files = longplay.data("get", name)
    print(
        jsonlib.dumps(files)
        if json
        else "\n".join(f"{role}: {path}" for role, path in files.items())
    )
