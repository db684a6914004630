"""The arguments that several commands share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from longplay.errors import LongplayError

LOG_HELP = "A table of events: a file, folder, glob, database, URL or public set's name."

LogFile = Annotated[str, Argument(metavar="LOG", help=LOG_HELP)]
ModelFile = Annotated[str, Argument(metavar="FILE", help="A model file.")]
ModelOut = Annotated[str, Option(metavar="FILE", help="The model file to write.")]
ModelName = Annotated[str | None, Option(metavar="NAME", help="See `longplay models`.")]
Split = Annotated[str, Option(help="time, last or random.")]
Task = Annotated[str, Option(help="next-item or ratings.")]
Stream = Annotated[bool, Option("--stream", help="Use each rating once it has been predicted.")]
TableOut = Annotated[str | None, Option(metavar="TABLE", help="A .csv or .parquet file.")]
Titles = Annotated[bool, Option("--titles", help="Add a column of titles.")]
Trusted = Annotated[
    str | None, Option(metavar="MODULE:CLASS", help="Your own class, if the file holds one.")
]
Explore = Annotated[
    float, Option(metavar="SHARE", help="The share of lists whose first pick, or slate, is drawn.")
]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster, or a `local` one.")
]
Candidates = Annotated[
    str | None,
    Option(metavar="TABLE", help="Lists to re-rank: a user or slate, an item, any score."),
]
Attributes = Annotated[str | None, Option("--users", metavar="FILE", help="Users' attributes.")]
Context = Annotated[str | None, Option(help="This request's context: device=phone,hour=9.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A setting; repeatable. See `longplay models`."),
]
Budget = Annotated[float | None, Option(metavar="SECONDS", help="Time for all the training.")]
Seed = Annotated[int, Option(min=0, max=2**31, help="Seed of all random numbers.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
World = Annotated[
    str | None,
    Option(
        help="A world: NAME, NAME:POPULATION, random:SEED, MODULE:CLASS, a TOML file, a saved twin, "
        "or a Gymnasium id as gym:ID or MODULE:ID."
    ),
]
Episodes = Annotated[int, Option(help="Episodes to play in the world.")]
Metrics = Annotated[str | None, Option(help="Names joined by commas, such as ndcg@20,mrr@10.")]
Folder = Annotated[str | None, Option(metavar="DIR", help="By default, a new numbered folder.")]


def _about_reading(text: str, kind: Any = str, **rest: Any) -> Any:
    return Annotated[kind | None, Option(help=text, rich_help_panel="Reading the log", **rest)]


FILE = {
    "columns": _about_reading(
        "user=..,item=..,feedback=..,time=..,episode=..,propensity=..,slate=..,position=..,"
        "recommended=.. (names, positions from 1, or none)."
    ),
    "weights": _about_reading("Feedback for event names: view=1,transaction=10."),
    "query": _about_reading("A `select`, for SQLite, DuckDB or PostgreSQL.", metavar="SQL"),
    "sheet": _about_reading("The one sheet of a workbook to read.", metavar="NAME"),
    "encoding": _about_reading("The text encoding of every table that is not UTF-8."),
    "separator": _about_reading("The field separator."),
    "time_format": _about_reading("Such as '%d/%m/%Y %H:%M'."),
}
GOAL = {"goal": _about_reading("Weights of columns or events: click=1,purchase=10,skipped=-1.")}
USERS = {
    "users": _about_reading("Users' attributes.", metavar="FILE"),
    "users_query": _about_reading("A `select`, if --users is a database.", metavar="SQL"),
}
LOG = {
    "items": _about_reading("Items' titles, text, features and vectors.", metavar="FILE"),
    "items_query": _about_reading("A `select`, if --items is a database.", metavar="SQL"),
    "tags": _about_reading("User, item, tag, time.", metavar="FILE"),
    "tag_names": _about_reading("The names of tag ids.", metavar="FILE"),
    "text_model": _about_reading(
        "A sentence encoder for items' text and tags: a Hugging Face name, or a folder.",
        metavar="MODEL",
    ),
    **USERS,
    "context": _about_reading("The request's columns, such as device,hour.", metavar="COLUMNS"),
    **GOAL,
    "min_events": _about_reading("Drop users and items with fewer events (k-core).", int, min=1),
    **FILE,
}


def _about_rules(text: str, metavar: str, kind: Any = str) -> Any:
    return Annotated[kind | None, Option(help=text, metavar=metavar, rich_help_panel="Rules")]


RULES = {
    "where": _about_rules("Only items that meet this: 'price < 30 and in_stock'.", "SQL"),
    "at_most": _about_rules("Items with one value: genres=2. Repeatable.", "COLUMN=N", list[str]),
    "boost": _about_rules("Divide ranks by F: is_new=1.5. Repeatable.", "SQL=F", list[str]),
    "bar": _about_rules("Never these: a file, or ids joined by commas.", "ITEMS"),
}


def reading(options: dict[str, Any]) -> Callable[[Any], Any]:
    """Spell a command's `**reading` out as these options, since Typer reads only signatures."""

    def decorate(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        added = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in options.items()
        ]
        command.__signature__ = inspect.Signature(own + added)
        return command

    return decorate


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise LongplayError(f"Write --set as key=value, not {pair!r}.")
    parts = (pair.partition("=") for pair in pairs or [])
    return {key.strip(): value.strip() for key, _, value in parts}
