"""Rating prediction with DDPG (Lillicrap et al., 2016), after Zhao et al. (2021)."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from longplay.learning.training.target import Target
from longplay.ratings.agents.agent import mlp
from longplay.ratings.agents.replay import Experience, ReplayAgent, ReplayConfig
from longplay.ratings.events import RatingData, Scale

_PAPER = {
    "steps": 10_000,
    "batch_size": 32,
    "gamma": 0.9,
    "tau": 0.001,
    "learning_rate": 0.001,
    "weight_decay": 0.0,
    "dropout": 0.0,
    "noise": 0.5,
    "in_order": True,
}


class DDPGConfig(ReplayConfig):
    preset: Literal["fast", "paper"] = Field("fast", description="`paper`: its loop and settings.")
    noise: float = Field(
        1.0, gt=0, description="Exploration, in standard deviations of the ratings."
    )

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, values: dict[str, Any]) -> dict[str, Any]:
        return _PAPER | values if values.get("preset") == "paper" else values


class Actor(nn.Module):
    def __init__(self, config: DDPGConfig) -> None:
        super().__init__()
        self.network = mlp(config, 1)

    def forward(self, states: Tensor) -> Tensor:
        return states[:, 0] + self.network(states)[:, 0]


class PlainCritic(nn.Module):
    """The paper's: one network over the state and the action."""

    def __init__(self, config: DDPGConfig) -> None:
        super().__init__()
        self.network = mlp(config, 1, extra_inputs=1)

    def forward(self, states: Tensor, action: Tensor, reference: Tensor) -> Tensor:
        return self.network(torch.cat([states, action[:, None]], 1))[:, 0].float()

    def slope(self, states: Tensor, action: Tensor) -> Tensor:
        """dQ/da."""
        action = action.detach().requires_grad_()
        return torch.autograd.grad(self(states, action, action).sum(), action)[0]


class QuadraticCritic(nn.Module):
    """A value, plus an advantage that is a parabola in the action (as in Gu et al., 2016).

    That is the true shape of a squared-error reward, so only the parabola's peak is left to learn.
    """

    def __init__(self, config: DDPGConfig) -> None:
        super().__init__()
        self.network = mlp(config, 2)

    def forward(self, states: Tensor, action: Tensor, reference: Tensor) -> Tensor:
        value, shift = self.network(states).float().T
        peak = states[:, 0] + shift
        self.peak = peak.detach()
        return value + (reference - peak).square() - (action - peak).square()

    def slope(self, states: Tensor, action: Tensor) -> Tensor:
        """dQ/da, at the states of the last call. Autograd's would make `train` a fifth slower."""
        return 2 * (self.peak - action.detach())


class DDPG(ReplayAgent):
    """DDPG: an actor predicts the rating, and learns only through a critic of its rewards."""

    Config = DDPGConfig

    def __init__(self, config: DDPGConfig, scale: Scale) -> None:
        super().__init__(config, scale)
        self.paper = config.preset == "paper"
        self.actor = Actor(config)
        self.critic = PlainCritic(config) if self.paper else QuadraticCritic(config)

    def act(self, states: Tensor) -> Tensor:
        return self.actor(states)

    def prepare(self, data: RatingData, seed: int) -> tuple[np.ndarray, np.ndarray]:
        self.targets = Target(self.actor), Target(self.critic)
        self.levels = self.standardised(self.scale.levels())
        return super().prepare(data, seed)

    def after_update(self, step: int) -> None:
        for target in self.targets:
            target.follow(self.config.tau)

    def explore(self, states: Tensor, ratings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        noise = self.config.noise * torch.randn_like(ratings)
        if self.paper:  # minus the absolute error of the nearest step of the scale
            action = self.actor(states) + noise
            rounded = self.levels[(action[:, None] - self.levels).abs().argmin(1)]
            return action, action, -(rounded - ratings).abs()
        # How much the noise lowered the squared error. That learns the mean, not the median; and
        # noise of one size makes every step equally telling.
        reference = self.targets[0].copy(states)
        action = reference + self.config.noise * noise.sign()
        return action, reference, (reference - ratings).square() - (action - ratings).square()

    def learn(self, replayed: Experience) -> Tensor:
        goal, (actor, critic) = replayed.reward, self.targets
        if self.config.gamma:
            with torch.no_grad():
                following = actor.copy(replayed.next_state)
                later = critic.copy(replayed.next_state, following, following)
                goal = goal + self.config.gamma * later
        q = self.critic(replayed.state, replayed.action, replayed.reference)
        td = (q - goal).square().mean()
        action = self.actor(replayed.state)
        ascent = (self.critic.slope(replayed.state, action) * action).mean()  # the policy gradient
        return td - (ascent - ascent.detach())  # reports the critic's loss
