"""`longplay export`."""

from typing import Annotated

from typer import Option

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed


def export(
    file: o.ModelFile, out: Annotated[str, Option(metavar="MODEL.onnx")], model: o.Trusted = None
) -> None:
    """Write a network model as ONNX."""
    longplay.export(**passed(locals()))
    print(f"Wrote {out}.")
