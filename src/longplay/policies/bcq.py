"""Batch-constrained Q-learning."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longplay.learning.heads import ItemHead, QHead
from longplay.learning.misses import MissAverse
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.learning.values import ValueConfig
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories

_STEEPNESS = 10.0  # score lost per nat below the threshold, which orders the masked items


class BCQConfig(ValueConfig):
    search = ValueConfig.search | {"threshold": (0.05, 0.8)}
    threshold: float = Field(
        0.3, gt=0, le=1, description="The least chance under the logger, against its favourite's."
    )


class BCQ(MissAverse):
    """Discrete BCQ (Fujimoto et al., 2019): Double DQN over the items that the logger might pick."""

    Config = BCQConfig
    scores_among = False  # the threshold is against the whole catalogue's favourite
    margin: Tensor  # by how much every allowed item outscores every masked one

    def __init__(self, config: BCQConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.q, self.behaviour = QHead(self.trunk), ItemHead(self.trunk)
        self.register_buffer("margin", torch.ones(1))

    def item_scores(self, states: States) -> Tensor:
        """Q for the allowed items. The masked ones come after them all, to fill a long list."""
        logits = self.less_misses(self.behaviour(states).over(), states)
        q, shortfall = self.q.over(states), self._shortfall(logits)
        masked = shortfall > 0
        ceiling = q.masked_fill(masked, math.inf).amin(1, keepdim=True) - self.margin
        return torch.where(masked, torch.minimum(q, ceiling), q).sub_(shortfall, alpha=_STEEPNESS)

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        self.margin.fill_(1)
        return super().prepare(train)

    def critic(self) -> QHead:
        return self.q

    def loss(self, batch: Batch) -> Tensor:
        query, following = self.behaviour(batch.states), batch.after
        logits = query.over(batch.candidates)
        with torch.no_grad():
            masked = self._shortfall(logits[batch.next]) > 0
            allowed = self.q.over(following, batch.candidates).masked_fill_(masked, -math.inf)
            goal = self.backup(batch, self.target(following, batch.candidates.best(allowed)))
        td = F.huber_loss(self.q(batch.before, batch.action), goal, reduction="none")
        cloning = batch.candidates.gap(logits, query[batch.now].at(batch.action), batch.action)
        return batch.mean(td, batch.acted) + batch.mean(cloning, debiased=False)

    def _shortfall(self, logits: Tensor) -> Tensor:
        """Nats by which each item's chance under the logger is below the threshold, or 0."""
        floor = logits.amax(1, keepdim=True) + math.log(self.config.threshold)
        return (floor - logits).clamp_(min=0)
