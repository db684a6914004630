"""Simulate a log."""

import logging
from pathlib import Path

import polars as pl

from longplay.api.outputs import written
from longplay.datasets.files.output import PathLike, check_target
from longplay.errors import LongplayError
from longplay.mdp.fit import FitOptions
from longplay.worlds.logs import simulate_log
from longplay.worlds.names import WorldLike, open_world
from longplay.worlds.protocol import ContextualWorld


def simulate(
    world: WorldLike,
    logger: str | None = None,
    events: int = 10_000,
    *,
    out: PathLike | None = None,
    users: PathLike | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """A log of `logger` in `world`: `user, item, feedback, time, episode, propensity`.

    A world with slates or context adds their columns. Its users' attributes are written to `users`.
    """
    for target in filter(None, (out, users)):
        check_target(target, world)
    if out and users and Path(out).expanduser().resolve() == Path(users).expanduser().resolve():
        raise LongplayError("--out would overwrite the file of --users. Give them different names.")
    place = open_world(world)
    if description := getattr(place, "description", None):
        logging.getLogger("longplay").info(description)
    own = getattr(place, "loggers", ())
    logger = logger or ("mixed" if "mixed" in own or not own else own[0])
    if users:
        if not isinstance(place, ContextualWorld):
            raise LongplayError("This world's users have no attributes. Those of `shop` have.")
        written(place.attributes, users)
    return written(simulate_log(place, logger, events, FitOptions.parse({"seed": seed}).seed), out)
