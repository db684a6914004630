"""Simulate a log."""

import polars as pl

from longplay.api.outputs import written
from longplay.mdp.fitting import FitOptions
from longplay.tables.writing import PathLike
from longplay.worlds.logs import simulate_log
from longplay.worlds.names import WorldLike, open_world


def simulate(
    world: WorldLike,
    logger: str = "mixed",
    events: int = 10_000,
    *,
    out: PathLike | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """A log of `logger` in `world`: `user, item, feedback, time, episode, propensity`."""

    return written(
        simulate_log(open_world(world), logger, events, FitOptions.parse({"seed": seed}).seed), out
    )
