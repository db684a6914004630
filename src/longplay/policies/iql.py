"""Implicit Q-learning."""

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longplay.learning.heads import ItemHead, QHead, StateHead
from longplay.learning.misses import MissAverse
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.learning.values import ValueConfig
from longplay.mdp.policy import Domain


class IQLConfig(ValueConfig):
    search = ValueConfig.search | {"beta": (1.0, 10.0), "expectile": [0.5, 0.7, 0.9]}
    expectile: float = Field(0.7, gt=0, lt=1, description="Of Q, that the value follows.")
    beta: float = Field(3.0, ge=0, description="How sharply the actor favours an advantage.")


class IQL(MissAverse):
    """Discrete IQL (Kostrikov et al., 2022): values of logged items only, and a weighted clone."""

    Config = IQLConfig

    def __init__(self, config: IQLConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.q = QHead(self.trunk)
        self.value = StateHead(self.trunk)
        self.actor = ItemHead(self.trunk)

    def item_scores(self, states: States) -> Tensor:
        return self.less_misses(self.actor(states).over(), states)

    def critic(self) -> QHead:
        return self.q

    def loss(self, batch: Batch) -> Tensor:
        config = self.config
        states = batch.before
        values = self.value(batch.states)
        advantage = self.target(states.detach(), batch.action) - values[batch.now]
        expectile = (config.expectile - (advantage < 0).float()).abs() * advantage.square()
        goal = self.backup(batch, values[batch.next].detach())
        td = F.huber_loss(self.q(states, batch.action), goal, reduction="none")
        weight = torch.exp(config.beta * advantage.detach()).clamp(max=20) * batch["positive"]
        cloning = batch.mean(batch.cross_entropy(self.actor), weight)
        return batch.mean(expectile + td, batch.acted) + cloning
