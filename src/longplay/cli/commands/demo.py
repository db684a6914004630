"""`longplay demo`."""

import longplay
from longplay.cli import options as o
from longplay.cli.calls import passed, show


def demo(
    out: o.Folder = None, seed: o.Seed = 0, device: o.Device = "auto", json: o.Json = False
) -> None:
    """See what optimising the session is for, in a simulated world. Needs no download."""
    show(longplay.demo(**passed(locals())), json, "demo")
