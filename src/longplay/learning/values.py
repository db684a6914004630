"""Networks that learn from rewards."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from longplay.errors import LongplayError
from longplay.learning.heads import QHead
from longplay.learning.learner import Learner, LearnerConfig
from longplay.learning.network import NetworkState
from longplay.learning.training.batches import Batch, Batcher
from longplay.learning.training.loop import Trainer
from longplay.learning.training.target import Target
from longplay.learning.trunk import States
from longplay.mdp.episodes import EpisodeRule
from longplay.mdp.fit import Fit, FitOptions, HeldOut
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import RewardRule, Trajectories

_REWARD_EVENTS = 8000
# A greedy value runs above any true return. Cut at the true limit, it no longer tells states apart.
_SLACK = 4


class ValueConfig(LearnerConfig):
    search = LearnerConfig.search | {"gamma": [0.5, 0.8, 0.9, 0.95]}
    reward: RewardRule | None = Field(None, description="By default, chosen from the feedback.")
    episode: EpisodeRule | None = Field(None, description="This model's own episode rule.")
    gamma: float = Field(0.9, ge=0, lt=1, description="Discount per step.")
    target_every: int = Field(10, ge=1, description="Updates between copies to the target network.")


class ValueLearner(Learner):
    """Learns from rewards, for a number of updates scaled to the log.

    Neither NDCG nor the TD loss tells a good value model from a bad one, so neither stops it.
    """

    Config: ClassVar[type[LearnerConfig]] = ValueConfig
    long_term = True

    reward_weights: Tensor

    def __init__(self, config: ValueConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.register_buffer("reward_weights", torch.zeros(config.hidden + 2 * config.dim + 2))

    @torch.no_grad()
    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit:
        """Afterwards, regress the reward on what the critic reads, so that Q can be split."""
        with torch.enable_grad():
            fit = super().fit(train, valid, options)
        sample = HeldOut(train, np.flatnonzero(train.credited)).sample(_REWARD_EVENTS, options.seed)
        events = sample.events[: 2 * _REWARD_EVENTS]
        rewards, gram, moment = train.rewards(self.config.reward), 0, 0
        rewards = rewards if train.weight is None else rewards * train.weight
        for at, states in self.states_along(train.histories, events):
            x = self._reward_features(states, train.histories.item[at]).double().cpu().numpy()
            gram, moment = gram + x.T @ x, moment + x.T @ rewards[at]
        self.reward_weights.copy_(
            torch.from_numpy(np.linalg.solve(gram + np.eye(len(self.reward_weights)), moment))
        )
        return fit

    @torch.no_grad()
    def value_parts(self, state: NetworkState, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        now = self._reward_features(state.states, items) @ self.reward_weights
        q = self._first_critic()(state.states, torch.tensor(items, device=self.device).long())
        return now.cpu().numpy(), (q - now).cpu().numpy()

    def _first_critic(self) -> QHead:
        return next(module for module in self.critic().modules() if isinstance(module, QHead))

    def _reward_features(self, states: States, items: np.ndarray) -> Tensor:
        head = self._first_critic().advantage
        item = torch.tensor(items, device=self.device).long()
        embedding, bias = head.items(item), head.bias[item, None]
        product = embedding * head(states).vector
        return torch.cat([states.hidden, embedding, product, bias, torch.ones_like(bias)], 1)

    def critic(self) -> nn.Module:
        """What the target network, `self.target`, is a copy of."""
        raise NotImplementedError(f"{type(self).__name__} must define critic().")

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        if not train.credited.any():
            raise LongplayError("No event was recommended, so none has a value to learn. Use auto.")
        self._target = Target(self.critic())
        rewards = train.rewards(self.config.reward)
        self._value_limit = _SLACK * float(np.abs(rewards).max()) / (1 - self.config.gamma)
        return {"reward": rewards}

    @property
    def target(self) -> Any:
        return self._target.copy

    def after_update(self, step: int) -> None:
        if step % self.config.target_every == 0:
            self._target.follow()

    def run_training(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        transitions = max(min(15 * len(train), 4e6), len(train))
        trainer.run(self.config.steps or max(self.steps_for(transitions), 200))

    def backup(self, batch: Batch, next_value: Tensor) -> Tensor:
        """reward + gamma * next value. An episode that was only truncated keeps its future.

        The next value is bounded, or an error could feed on itself.
        """
        next_value = next_value.clamp(-self._value_limit, self._value_limit)
        return batch["reward"] + self.config.gamma * next_value.masked_fill(batch["terminated"], 0)
