"""The `longplay` command. Each subcommand passes its arguments to the function of its name."""

import atexit
import gc
import io
import logging
import sys
from pkgutil import resolve_name

from typer import Typer

from longplay.cli.commands.data import data
from longplay.errors import LongplayError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_PANELS = {
    "Build": ["demo", "inspect", "compare", "train", "tune", "models"],
    "Use": ["recommend", "explain", "predict", "serve", "export"],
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
        app.command(rich_help_panel=panel)(resolve_name(f"longplay.cli.commands.{name}:{name}"))
app.add_typer(data, name="data", rich_help_panel="Research")


def main() -> None:
    # Looking for cycles among imported modules takes a fifth of a short command, and again at exit.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    logger = logging.getLogger("longplay")
    logging.basicConfig(format="%(message)s")
    logger.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids and titles are any text, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except LongplayError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print(
            "Error: out of memory. Try --min-events, a smaller model, or part of the log.",
            file=sys.stderr,
        )
        sys.exit(2)
