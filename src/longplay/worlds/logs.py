"""Write a log by running one of a world's loggers."""

import numpy as np
import polars as pl

from longplay.errors import LongplayError, unknown
from longplay.worlds.protocol import LoggedWorld, World

_START = 1_700_000_000  # epoch seconds
_TRACK, _BREAK = (120, 261), (15 * 60, 600 * 60 + 1)  # ranges of seconds
MAX_EVENTS = 100_000_000


def simulate_log(world: World, logger: str, n_events: int, seed: int) -> pl.DataFrame:
    """The first `n_events` by time, of all users living side by side from one start."""
    if not isinstance(world, LoggedWorld):
        raise LongplayError(
            "This world has no loggers: it needs `loggers`, `pick` and `come_back`."
        )
    if logger not in world.loggers:
        raise unknown("logger", logger, world.loggers)
    if not 1 <= n_events <= MAX_EVENTS:
        raise LongplayError(f"--events must be from 1 to {MAX_EVENTS:,}.")
    rng = np.random.default_rng([seed, 1])
    everyone = np.arange(world.n_users)
    visits = world.visit(everyone, rng.integers(2**63, size=world.n_users))
    clock, episode = np.full(world.n_users, _START), everyone.copy()
    steps: list[tuple[np.ndarray, ...]] = []
    count, horizon = 0, _START
    while count < n_events:  # the same steps in the same order, however many events are asked for
        horizon += 6 * 3600
        while len(rows := np.flatnonzero(clock < horizon)):
            items, propensity = world.pick(visits, rows, logger)
            outcome = world.step(visits, rows, items)
            steps.append((rows, items, outcome.feedback, clock[rows], episode[rows], propensity))
            count += len(rows)
            clock[rows] += rng.integers(*_TRACK, size=len(rows))
            if len(done := rows[outcome.terminated | outcome.truncated]):
                clock[done] += rng.integers(*_BREAK, size=len(done))
                episode[done] += world.n_users
                world.come_back(visits, done, rng.integers(2**63, size=len(done)))
    names = ("user", "item", "feedback", "time", "episode", "propensity")
    columns = {
        name: np.concatenate(parts)
        for name, parts in zip(names, zip(*steps, strict=True), strict=True)
    }
    log = pl.DataFrame(columns).sort("time", maintain_order=True).head(n_events)
    return log.with_columns(pl.col("user", "item", "episode").cast(pl.String))
