"""Conservative Q-learning."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longplay.learning.heads import QHead
from longplay.learning.misses import MissAverse
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.learning.values import ValueConfig
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories


class CQLConfig(ValueConfig):
    search = ValueConfig.search | {"alpha": (0.1, 3.0)}
    alpha: float | None = Field(
        None, ge=0, description="Weight of the gap; 0 gives Double DQN. By default, 0.3 to 3."
    )


class CQL(MissAverse):
    """Discrete CQL (Kumar et al., 2020): Huber TD loss + alpha * log-sum-exp gap."""

    Config = CQLConfig

    def __init__(self, config: CQLConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.q = QHead(self.trunk)

    def item_scores(self, states: States) -> Tensor:
        return self.less_misses(self.q.over(states), states)

    def critic(self) -> QHead:
        return self.q

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        """The fewer events an item has, the less its value can be trusted over the log's choices."""
        usual = 0.3 * 10 ** self.scarcity(train)
        self._alpha = usual if self.config.alpha is None else self.config.alpha
        return super().prepare(train)

    def loss(self, batch: Batch) -> Tensor:
        query = self.q.advantage(batch.states)
        advantages = query.over(batch.candidates)  # of every state and next state, once
        logged = query[batch.now].at(batch.action)
        with torch.no_grad():
            greedy = batch.candidates.best(advantages[batch.next])
            goal = self.backup(batch, self.target(batch.after, greedy))
        td = F.huber_loss(self.q.value(batch.states)[batch.now] + logged, goal, reduction="none")
        gap = batch.candidates.gap(advantages, logged, batch.action)
        return batch.mean(td, batch.acted) + self._alpha * batch.mean(gap, batch["credited"])
