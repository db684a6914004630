"""Write a log by running one of a world's loggers."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from longplay.errors import LongplayError, unknown
from longplay.worlds.protocol import (
    BrowsedWorld,
    ContextualWorld,
    LoggedWorld,
    Visits,
    World,
    own_choices,
    slate_size,
    step_slates,
)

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
    if getattr(world, "staggered", isinstance(world, ContextualWorld)):
        # Or a short log of many users would hold only first visits' beginnings.
        clock += rng.integers(_BREAK[1], size=world.n_users)
    diary, count, horizon = _Diary(world, visits, clock, episode), 0, _START
    diary.open(everyone)
    while count < n_events:  # the same steps in the same order, however many are asked for
        horizon += 6 * 3600
        while len(rows := np.flatnonzero(clock < horizon)):
            items, propensity = map(np.asarray, world.pick(visits, rows, logger))
            valid = (items >= 0) & (items < world.n_items) & (propensity > 0) & (propensity <= 1)
            if not valid.all():
                raise LongplayError(
                    f"The logger {logger!r} must give items from 0 to {world.n_items - 1}, and "
                    "propensities in (0, 1]."
                )
            outcome = step_slates(world, visits, rows, items.reshape(len(rows), -1))
            diary.note(rows, items, outcome.feedback, propensity)
            count += items.size
            clock[rows] += rng.integers(*_TRACK, size=len(rows))
            if len(done := rows[outcome.terminated | outcome.truncated]):
                clock[done] += rng.integers(*_BREAK, size=len(done))
                episode[done] += world.n_users
                world.come_back(visits, done, rng.integers(2**63, size=len(done)))
                diary.open(done)
    return diary.frame().head(n_events)


@dataclass
class _Diary:
    """A log as it is being written. `clock` and `episode` are each user's, and change in place."""

    world: World
    visits: Visits
    clock: np.ndarray
    episode: np.ndarray
    notes: list[dict[str, np.ndarray]] = field(default_factory=list)
    slates: int = 0

    def open(self, rows: np.ndarray) -> None:
        for items, feedback in own_choices(self.world, self.visits, rows):
            self.note(rows, items, feedback, np.full(len(rows), np.nan))
            self.clock[rows] += _TRACK[0]

    def note(
        self, rows: np.ndarray, items: np.ndarray, feedback: np.ndarray, propensity: np.ndarray
    ) -> None:
        size = items.size // len(rows)
        each = np.repeat(rows, size)
        n_users = self.world.n_users
        returns = each < getattr(self.world, "n_returning", n_users)
        columns = {
            "user": np.where(returns, each, n_users + self.episode[each]),
            "item": items.ravel(),
            "feedback": feedback.ravel(),
            "time": self.clock[each],
            "episode": self.episode[each],
            "propensity": propensity.ravel(),
        }
        if slate_size(self.world) > 1:
            slate, position = np.divmod(np.arange(len(each)), size)
            columns |= {"slate": self.slates + slate, "position": position + 1}
            self.slates += len(rows)
        if isinstance(self.world, BrowsedWorld):
            columns["recommended"] = np.isfinite(columns["propensity"]).astype(np.int8)
        if isinstance(self.world, ContextualWorld):
            columns |= self.world.context(self.visits, each)
        self.notes.append(columns)

    def frame(self) -> pl.DataFrame:
        columns = {name: np.concatenate([n[name] for n in self.notes]) for name in self.notes[0]}
        if hasattr(self.world, "outcomes"):
            columns |= self.world.outcomes(columns["feedback"])
        log = pl.DataFrame(columns).sort("time", maintain_order=True)
        if "recommended" in log:
            shown = [name for name in ("propensity", "slate", "position") if name in log]
            log = log.with_columns(pl.when(pl.col("recommended") == 1).then(name) for name in shown)
        if not getattr(self.world, "logs_propensities", True):
            log = log.drop("propensity")
        return log.with_columns(pl.col("^(user|item|episode|slate)$").cast(pl.String))
