"""The `data` commands."""

import json as jsonlib

from typer import Typer

import longplay
from longplay.cli import options as o

data = Typer(help="Public data sets. A set's name works wherever LOG does.", no_args_is_help=True)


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
