"""Episodes for a log in which none ends: a user's day or week, or else so many steps."""

from dataclasses import dataclass, replace

import numpy as np

from longplay.datasets.columns.times import SECOND
from longplay.mdp.histories import changes
from longplay.mdp.trajectories import Trajectories

_HOUR = 3600 * SECOND
_PERIODS = {"hour": _HOUR, "day": 24 * _HOUR, "week": 7 * 24 * _HOUR, "30 days": 30 * 24 * _HOUR}
_LEAST_PERIODS = 7  # in the training events. The validation events then span about one.
_ENOUGH_STEPS, _MOST_STEPS = 3, 20


@dataclass(frozen=True)
class Periods:
    """An episode is a user's events in one period, so one who comes back within it stays."""

    name: str
    length: int
    #: A time at which one period ends and the next has not begun.
    boundary: int

    @property
    def words(self) -> str:
        return f"per user in each active {self.name}"

    def cut(self, trajectories: Trajectories, time: np.ndarray | None) -> Trajectories:
        """Events with no `time` stay as they are."""
        if time is None:
            return trajectories
        period = (time - self.boundary - 1) // self.length
        starts = trajectories.histories.starts | changes(period)
        unfinished = self.boundary + (period + 1) * self.length > time.max()
        return _with_episodes(trajectories, starts, unfinished)


@dataclass(frozen=True)
class FixedSteps:
    """An episode is this many steps. Nothing tells whether a user who has fewer has left."""

    steps: int

    @property
    def words(self) -> str:
        return f"over {self.steps} recommendations" if self.steps > 1 else "per recommendation"

    def cut(self, trajectories: Trajectories, time: np.ndarray | None) -> Trajectories:
        histories, opens = trajectories.histories, _opens_a_step(trajectories)
        before = opens.cumsum() - opens
        step = before - before[histories.episode_offsets[histories.episode]]
        starts = histories.starts | (opens & (step > 0) & (step % self.steps == 0))
        episode = starts.cumsum() - 1
        return _with_episodes(
            trajectories, starts, np.bincount(episode, opens)[episode] < self.steps
        )


Horizon = Periods | FixedSteps


def choose_horizon(train: Trajectories, time: np.ndarray | None) -> Horizon:
    """The shortest period that holds a few steps of a user's, or the longest that the log allows."""
    opens, chosen = _opens_a_step(train), None
    steps = np.bincount(train.histories.episode[opens])
    for name, length in _PERIODS.items():
        if time is None or steps.max() == 1 or _LEAST_PERIODS * length > np.ptp(time):
            break
        chosen = Periods(name, length, int(time.max()))
        if opens.sum() >= _ENOUGH_STEPS * chosen.cut(train, time).histories.starts.sum():
            break
    return chosen or FixedSteps(min(int(np.median(steps[steps > 0])), _MOST_STEPS))


def _opens_a_step(trajectories: Trajectories) -> np.ndarray:
    return trajectories.credited & changes(trajectories.histories.slate)


def _with_episodes(
    trajectories: Trajectories, starts: np.ndarray, unfinished: np.ndarray
) -> Trajectories:
    return replace(
        trajectories,
        histories=replace(trajectories.histories, starts=starts),
        terminated=np.append(starts[1:], True) & ~unfinished,
        censored=unfinished,
    )
