"""Any world as a Gymnasium environment, single or vectorised."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from longplay.worlds.names import WORLD_NAMES, WorldLike, open_world
from longplay.worlds.protocol import World, slate_size, step_slates

Observation = dict[str, Any]

WINDOW = 10
_MOST_FEEDBACK = 1e6


def register_worlds() -> None:
    for name in WORLD_NAMES:
        gymnasium.register(
            f"longplay/{name.capitalize()}-v0",
            entry_point=f"{__name__}:WorldEnv",
            vector_entry_point=f"{__name__}:WorldVectorEnv",
            kwargs={"world": name},
        )


def check_render_mode(render_mode: str | None) -> None:
    """Gymnasium's tools pass `render_mode=None` to an environment that they do not draw."""
    if render_mode is not None:
        raise ValueError(
            f"This environment draws nothing. Give render_mode=None, not {render_mode!r}."
        )


def _spaces(world: World) -> tuple[spaces.Dict, spaces.Space]:
    observation = {
        "user": spaces.Discrete(world.n_users),
        "shown": spaces.Box(-1, world.n_items - 1, (WINDOW,), np.int32),
        "feedback": spaces.Box(-_MOST_FEEDBACK, _MOST_FEEDBACK, (WINDOW,), np.float32),
    }
    size, n_items = slate_size(world), world.n_items
    action = spaces.Discrete(n_items) if size == 1 else spaces.MultiDiscrete([n_items] * size)
    return spaces.Dict(observation), action


class WorldVectorEnv(VectorEnv):
    """Many episodes at once, in one call of the world's kernel.

    An observation is the user, and the episode's last 10 items shown and their feedback, newest first
    and padded with -1 and 0. The action is an item, or a slate, and the reward is its feedback.
    """

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}

    def __init__(self, world: WorldLike, num_envs: int = 1, render_mode: None = None) -> None:
        check_render_mode(render_mode)
        self.world, self.num_envs = open_world(world), num_envs
        self.single_observation_space, self.single_action_space = _spaces(self.world)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """With `options={"reset_mask": mask}`, only those episodes start again."""
        if (mask := (options or {}).get("reset_mask")) is not None:
            rows = self._masked(mask)
            super().reset(seed=seed)
            self._restart(rows)
            return self._observation(), {}
        super().reset(seed=seed)
        self.users, keys = self._draw(self.num_envs)
        self.visits = self.world.visit(self.users, keys)
        self.items = np.full((self.num_envs, WINDOW), -1, np.int32)
        self.feedback = np.zeros((self.num_envs, WINDOW), np.float32)
        self.over = np.zeros(self.num_envs, bool)
        return self._observation(), {}

    def step(
        self, actions: Any
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        actions = np.asarray(actions)
        shape, last = self.action_space.shape, self.world.n_items - 1
        if actions.shape != shape or actions.min() < 0 or actions.max() > last:
            raise ValueError(f"Give items of shape {shape}, each from 0 to {last}.")
        actions = actions.reshape(self.num_envs, -1)
        rewards = np.zeros(actions.shape)
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        live, over = np.flatnonzero(~self.over), np.flatnonzero(self.over)
        rewards[live], terminated[live], truncated[live] = step_slates(
            self.world, self.visits, live, actions[live]
        )
        for item, reward in zip(actions.T, rewards.T, strict=True):
            self.items, self.feedback = _pushed(self.items, item), _pushed(self.feedback, reward)
        self._restart(over)
        self.over = terminated | truncated
        return self._observation(), rewards.sum(1), terminated, truncated, {}

    def _masked(self, mask: Any) -> np.ndarray:
        mask = np.asarray(mask)
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise ValueError(f"Give reset_mask as an array of {self.num_envs} booleans.")
        if not hasattr(self, "visits"):
            raise gymnasium.error.ResetNeeded("Call reset once without a reset_mask first.")
        return np.flatnonzero(mask)

    def _restart(self, rows: np.ndarray) -> None:
        if len(rows):
            self.users[rows], keys = self._draw(len(rows))
            for old, new in zip(self.visits, self.world.visit(self.users[rows], keys), strict=True):
                old[rows] = new
            self.items[rows], self.feedback[rows], self.over[rows] = -1, 0, False

    def _draw(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        rng = self.np_random
        return rng.integers(self.world.n_users, size=size), rng.integers(2**63, size=size)

    def _observation(self) -> Observation:
        return {
            "user": self.users.copy(),
            "shown": self.items.copy(),
            "feedback": self.feedback.copy(),
        }


class WorldEnv(gymnasium.Env[Observation, Any]):
    """One episode at a time, with the spaces of `WorldVectorEnv`."""

    def __init__(self, world: WorldLike, render_mode: None = None) -> None:
        self.batch = WorldVectorEnv(world, 1, render_mode)
        self.observation_space, self.action_space = _spaces(self.batch.world)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.batch.np_random = self.np_random
        return _only(self.batch.reset()[0]), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        actions = np.asarray(action).reshape(self.batch.action_space.shape or 1)
        observation, reward, terminated, truncated, _ = self.batch.step(actions)
        return _only(observation), float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}


def _pushed(window: np.ndarray, newest: np.ndarray) -> np.ndarray:
    pushed = np.empty_like(window)
    pushed.ravel()[1:] = window.ravel()[:-1]  # one contiguous copy; the spill is overwritten
    pushed[:, 0] = newest
    return pushed


def _only(observation: Observation) -> Observation:
    return {name: values[0] for name, values in observation.items()}
