"""`longplay predict`."""

from typing import Annotated, Any

from typer import Argument, Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show_frame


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
