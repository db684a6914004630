"""A log of ratings as a Gymnasium environment."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from longplay.datasets.log import Log
from longplay.ratings.encoder import RatingLog
from longplay.ratings.events import Scale
from longplay.ratings.state.builder import StateBuilder
from longplay.ratings.state.features import NAMES
from longplay.worlds.environments import check_render_mode


class RatingsEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """An episode is `length` consecutive ratings, from a random start.

    The observation is a rating's state (`features.NAMES`), the action is the predicted rating, and
    the reward is minus its absolute or squared error.
    """

    def __init__(
        self,
        log: Log,
        length: int = 32,
        error: Literal["absolute", "squared"] = "absolute",
        tags: bool = True,
        render_mode: None = None,
    ) -> None:
        check_render_mode(render_mode)
        data = RatingLog.of(log).data()
        self.scale, self.length = Scale.of(data.events.rating), length
        self.power = {"absolute": 1, "squared": 2}[error]
        states, index = StateBuilder(self.scale, tags).training(data, seed=0, frozen=False)
        self.states, self.ratings = states.clip(-6, 6), data.events.rating[index]
        self.observation_space = spaces.Box(-6, 6, (len(NAMES),), np.float32)
        self.action_space = spaces.Box(self.scale.low, self.scale.high, (1,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = int(self.np_random.integers(max(len(self.states) - self.length, 1)))
        self.end = min(self.position + self.length, len(self.states) - 1)
        return self.states[self.position].copy(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        error = abs(float(np.ravel(action)[0]) - float(self.ratings[self.position]))
        self.position = min(self.position + 1, len(self.states) - 1)
        truncated = self.position >= self.end
        return self.states[self.position].copy(), -(error**self.power), False, truncated, {}
