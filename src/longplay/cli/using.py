"""Commands that put a model to use."""

from typing import Annotated, Any

from typer import Argument, Option

import longplay
from longplay.cli import options as o
from longplay.cli.calling import passed, show, show_frame
from longplay.errors import LongplayError


@o.reading(o.FILE)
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
    titles: Annotated[bool, Option("--titles", help="Add a column of titles.")] = False,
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
        str | None, Option(metavar="FILE", help="Append decisions and feedback here.")
    ] = None,
    model: o.Trusted = None,
    device: o.Device = "auto",
) -> None:
    """Serve a model over HTTP, with a page to try it on."""
    longplay.serve(**passed(locals()))


def export(
    file: o.ModelFile,
    out: Annotated[str, Option(metavar="MODEL.onnx")],
    model: o.Trusted = None,
) -> None:
    """Write a network model as ONNX."""
    longplay.export(**passed(locals()))
    print(f"Wrote {out}.")


COMMANDS: list[Any] = [recommend, explain, predict, serve, export]
