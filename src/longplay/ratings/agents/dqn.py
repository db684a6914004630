"""DQN (Mnih et al., 2015) over the steps of the rating scale."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from longplay.learning.training.target import Target
from longplay.ratings.agents.agent import mlp
from longplay.ratings.agents.replay import Experience, ReplayAgent, ReplayConfig
from longplay.ratings.events import RatingData, Scale


class DQNConfig(ReplayConfig):
    epsilon: float = Field(0.5, gt=0, le=1, description="The share of actions taken at random.")


class DQN(ReplayAgent):
    """DQN: picks one step of the scale, and is rewarded with minus its absolute error."""

    Config = DQNConfig
    levels: Tensor

    def __init__(self, config: DQNConfig, scale: Scale) -> None:
        super().__init__(config, scale)
        self.q = mlp(config, len(scale.levels()))
        self.register_buffer("levels", self.standardised(scale.levels()))

    def values(self, network: torch.nn.Module, states: Tensor) -> Tensor:
        """Q for each step. Untrained, it prefers the one nearest the baseline."""
        return network(states) - ((self.levels - states[:, :1]).square() + 0.5).sqrt()

    def act(self, states: Tensor) -> Tensor:
        return self.levels[self.values(self.q, states).argmax(1)]

    def prepare(self, data: RatingData, seed: int) -> tuple[np.ndarray, np.ndarray]:
        self.target = Target(self.q)
        return super().prepare(data, seed)

    def after_update(self, step: int) -> None:
        self.target.follow(self.config.tau)

    def explore(self, states: Tensor, ratings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        greedy = self.values(self.q, states).argmax(1)
        at_random = torch.rand_like(ratings) < self.config.epsilon
        action = torch.where(at_random, torch.randint_like(greedy, len(self.levels)), greedy)
        return action.float(), action.float(), -(self.levels[action] - ratings).abs()

    def learn(self, replayed: Experience) -> Tensor:
        goal = replayed.reward
        if self.config.gamma:
            with torch.no_grad():
                later = self.values(self.target.copy, replayed.next_state).amax(1)
                goal = goal + self.config.gamma * later
        taken = self.values(self.q, replayed.state).gather(1, replayed.action.long()[:, None])
        return (taken[:, 0] - goal).square().mean()
