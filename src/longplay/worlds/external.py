"""Someone else's Gymnasium environment as a world."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from longplay.errors import LongplayError, logger
from longplay.worlds.protocol import Outcome


class Visits(NamedTuple):
    env: np.ndarray  # of objects: a copy of the environment for each episode
    key: np.ndarray
    step: np.ndarray


class GymWorld:
    """Each episode is a new user's, in a copy of `env` that is reset with a seed of its own.

    The action is an item or a slate. A policy is told its picks' feedback, and not the observation.
    """

    n_users, n_returning = 100, 0
    loggers = ("random",)
    staggered = True

    def __init__(self, env: gymnasium.Env) -> None:
        self.env, self.warned = env, False
        self.first_action, self.n_items, self.slate_size = _items_of(env.action_space)
        # So that no user of a log is taken for one of these.
        self.user_ids = [f"new user {number}" for number in range(self.n_users)]

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        visits = Visits(np.empty(len(keys), object), keys.copy(), np.zeros(len(keys), np.int64))
        for row in range(len(keys)):
            visits.env[row] = self._copy()
        self.come_back(visits, np.arange(len(keys)), keys)
        return visits

    def come_back(self, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
        visits.key[rows], visits.step[rows] = keys, 0
        for env, key in zip(visits.env[rows], keys, strict=True):
            env.reset(seed=int(key) % 2**32)  # the most that NumPy's older generator takes

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        feedback = np.zeros((len(rows), self.slate_size))
        left, capped = np.zeros((2, len(rows)), bool)
        space = self.env.action_space
        for index, env in enumerate(visits.env[rows]):
            action = np.reshape(items[index] + self.first_action, space.shape or ())
            action = action.astype(space.dtype)[()]  # a Discrete action is a scalar
            observation, reward, left[index], capped[index], info = env.step(action)
            feedback[index] = self._by_row(float(reward), action, info, observation)
        visits.step[rows] += 1
        return Outcome(feedback.reshape(items.shape), left, capped & ~left)

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        streams = map(np.random.default_rng, zip(visits.key[rows], visits.step[rows], strict=True))
        slates = np.array([rng.choice(self.n_items, self.slate_size, False) for rng in streams])
        items = slates if self.slate_size > 1 else slates[:, 0]
        return items, np.full(items.shape, 1 / self.n_items)

    def _copy(self) -> gymnasium.Env:
        try:
            return copy.deepcopy(self.env)
        except (TypeError, copy.Error) as error:
            raise LongplayError(
                f"Episodes are played in copies of the environment, and it cannot be copied "
                f"({error}). Give its class a __deepcopy__."
            ) from None

    def _by_row(self, reward: float, action: np.ndarray, *answers: Any) -> np.ndarray | float:
        """The first of the answers' vectors that shares the reward out among the slate's rows."""
        if self.slate_size == 1:
            return reward
        for answer in answers:
            for value in answer.values() if isinstance(answer, Mapping) else [answer]:
                if _adds_up(value, self.slate_size, reward) and not np.array_equal(value, action):
                    return value
        if reward and not self.warned:
            self.warned = True
            logger.warning(
                "The environment does not say which rows of a slate earned the reward, so they "
                'share it evenly. Give each row\'s part in info["feedback"].'
            )
        return reward / self.slate_size


def make_environment(env_id: str) -> gymnasium.Env:
    try:
        return gymnasium.make(env_id)
    except (gymnasium.error.Error, ImportError) as error:
        raise LongplayError(
            f"Gymnasium cannot make {env_id}: {error} If a module must be imported to register it, "
            "write MODULE:ID."
        ) from None


def _items_of(space: spaces.Space) -> tuple[Any, int, int]:
    """The action that stands for item 0, the number of items, and the size of a slate."""
    match space:
        case spaces.Discrete():
            return space.start, int(space.n), 1
        case spaces.MultiDiscrete(shape=(size,)):
            first, counts = space.start, space.nvec
        case spaces.Box(shape=(size,)) if np.issubdtype(space.dtype, np.integer):
            first, counts = space.low, space.high.astype(int) - space.low + 1
        case _:
            first = counts = np.zeros(size := 0)
    if size and not np.ptp(first) and not np.ptp(counts) and size <= counts[0]:
        return first[0], int(counts[0]), size
    raise LongplayError(
        f"This environment's actions are {space}. A world needs Discrete(items) for one item, or "
        "MultiDiscrete([items] * size) for a slate."
    )


def _adds_up(value: Any, size: int, total: float) -> bool:
    if not isinstance(value, np.ndarray | list | tuple):
        return False
    try:
        parts = np.asarray(value, float)
    except TypeError, ValueError:
        return False
    return parts.shape == (size,) and abs(parts.sum() - total) <= 1e-5 * abs(total)
