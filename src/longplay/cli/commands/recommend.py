"""`longplay recommend`."""

from typing import Annotated, Any

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show_frame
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
