"""The arguments that several commands share."""

from typing import Annotated

from typer import Argument, Option

from longplay.errors import LongplayError

_READING = "Reading the log"

LogFile = Annotated[str, Argument(metavar="LOG", help="A table of events, or a public set's name.")]
ModelFile = Annotated[str, Argument(metavar="FILE", help="A model file.")]
Columns = Annotated[
    str | None,
    Option(
        help="user=..,item=..,feedback=..,time=..,episode=..,propensity=.. "
        "(names, positions from 1, or none).",
        rich_help_panel=_READING,
    ),
]
MinEvents = Annotated[
    int | None,
    Option(
        min=1, help="Drop users and items with fewer events (k-core).", rich_help_panel=_READING
    ),
]
Items = Annotated[
    str | None, Option(metavar="FILE", help="Items' titles and features.", rich_help_panel=_READING)
]
Tags = Annotated[
    str | None, Option(metavar="FILE", help="User, item, tag, time.", rich_help_panel=_READING)
]
TagNames = Annotated[
    str | None, Option(metavar="FILE", help="The names of tag ids.", rich_help_panel=_READING)
]
Task = Annotated[str, Option(help="next-item or ratings.")]
Stream = Annotated[bool, Option("--stream", help="Use each rating once it has been predicted.")]
TableOut = Annotated[str | None, Option(metavar="TABLE", help="A .csv or .parquet file.")]
Trusted = Annotated[
    str | None, Option(metavar="MODULE:CLASS", help="Your own class, if the file holds one.")
]
Explore = Annotated[float, Option(metavar="SHARE", help="The share of first picks made at random.")]
Ray = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster, or a `local` one.")
]
Weights = Annotated[
    str | None,
    Option(help="Feedback for event names: view=1,transaction=10.", rich_help_panel=_READING),
]
Encoding = Annotated[str | None, Option(help="The file's text encoding.", rich_help_panel=_READING)]
Separator = Annotated[str | None, Option(help="The field separator.", rich_help_panel=_READING)]
TimeFormat = Annotated[
    str | None, Option(help="Such as '%d/%m/%Y %H:%M'.", rich_help_panel=_READING)
]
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
    Option(help="A world: NAME, NAME:POPULATION, MODULE:CLASS, a TOML file or a saved twin."),
]
Episodes = Annotated[int, Option(help="Episodes to play in the world.")]
Metrics = Annotated[str | None, Option(help="Names joined by commas, such as ndcg@20,mrr@10.")]
Folder = Annotated[str | None, Option(metavar="DIR", help="By default, a new numbered folder.")]


def parse_settings(pairs: list[str] | None) -> dict[str, str]:
    for pair in pairs or []:
        if "=" not in pair:
            raise LongplayError(f"Write --set as key=value, not {pair!r}.")
    parts = (pair.partition("=") for pair in pairs or [])
    return {key.strip(): value.strip() for key, _, value in parts}
