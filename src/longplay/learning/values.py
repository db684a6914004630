"""Networks that learn from rewards."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.batches import Batch, Batcher
from longplay.learning.learner import Learner, LearnerConfig
from longplay.learning.loop import Trainer
from longplay.learning.target import Target
from longplay.mdp.episodes import EpisodeRule
from longplay.mdp.fitting import HeldOut
from longplay.mdp.trajectories import RewardRule, Trajectories


class ValueConfig(LearnerConfig):
    reward: RewardRule | None = Field(None, description="By default, chosen from the feedback.")
    episode: EpisodeRule | None = Field(None, description="This model's own episode rule.")
    gamma: float = Field(0.9, ge=0, lt=1, description="Discount per step.")
    target_every: int = Field(10, ge=1, description="Updates between copies to the target network.")


class ValueLearner(Learner):
    """Learns from rewards, for a number of updates scaled to the log.

    Neither NDCG nor the TD loss tells a good value model from a bad one, so neither stops it.
    """

    Config: ClassVar[type[LearnerConfig]] = ValueConfig

    def critic(self) -> nn.Module:
        """What the target network, `self.target`, is a copy of."""
        raise NotImplementedError

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        self._target = Target(self.critic())
        return {"reward": train.rewards(self.config.reward)}

    @property
    def target(self) -> Any:
        return self._target.copy

    def after_update(self, step: int) -> None:
        if step % self.config.target_every == 0:
            self._target.follow()

    def teach(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        transitions = max(min(15 * len(train), 4e6), len(train))
        trainer.run(self.config.steps or max(self.steps_for(transitions), 200))

    def backup(self, batch: Batch, next_value: Tensor) -> Tensor:
        """reward + gamma * next value. An episode that was only truncated keeps its future."""
        return batch["reward"] + self.config.gamma * next_value.masked_fill(batch["terminated"], 0)
