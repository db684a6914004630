"""`longplay inspect`."""

from typing import Any

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


@o.reading(o.LOG)
def inspect(log: o.LogFile, settings: o.Set = None, json: o.Json = False, **reading: Any) -> None:
    """Say how a log is read, and which rules it gets."""
    show(longplay.inspect(**passed(locals())), json, "inspection")
