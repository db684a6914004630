"""The `longplay` command. Each subcommand passes its arguments to the function of its name."""

import atexit
import gc
import io
import logging
import sys

from typer import Typer

from longplay.cli import commands
from longplay.errors import LongplayError, logger

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_OUT_OF_MEMORY = "out of memory. Try --min-events, a smaller model, or part of the log."
_PANELS = {
    "Build": ["demo", "inspect", "compare", "train", "tune", "models"],
    "Use": ["recommend", "similar", "explain", "predict", "serve", "experiment", "export"],
    "Research": ["evaluate", "estimate", "simulate", "study", "check"],
}

app = Typer(
    help="Turn an interaction log into a recommender that optimises the whole session.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for panel, names in _PANELS.items():
    for name in names:
        app.command(rich_help_panel=panel)(getattr(commands, name))
app.add_typer(commands.data, name="data", rich_help_panel="Research")


def main() -> None:
    # Looking for cycles among imported modules takes a fifth of a short command, and again at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids and titles are any text, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (LongplayError, MemoryError) as error:
        cause = _OUT_OF_MEMORY if isinstance(error, MemoryError) else error
        print(f"Error: {cause}", file=sys.stderr)
        sys.exit(2)
