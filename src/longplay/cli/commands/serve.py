"""`longplay serve`."""

from typing import Annotated

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed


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
