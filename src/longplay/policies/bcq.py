"""Batch-constrained Q-learning."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longplay.learning.batches import Batch
from longplay.learning.heads import ItemHead, QHead
from longplay.learning.trunk import States
from longplay.learning.values import ValueConfig, ValueLearner
from longplay.mdp.policy import Domain

_STEEPNESS = 10.0  # Q lost per nat below the threshold: it bars those items, yet still orders them


class BCQConfig(ValueConfig):
    search = ValueConfig.search | {"threshold": (0.05, 0.8)}
    threshold: float = Field(
        0.3, gt=0, le=1, description="The least chance under the logger, against its favourite's."
    )


class BCQ(ValueLearner):
    """Discrete BCQ (Fujimoto et al., 2019): Double DQN over the items that the logger might pick."""

    Config = BCQConfig
    scores_among = False  # the threshold is against the whole catalogue's favourite

    def __init__(self, config: BCQConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.q, self.behaviour = QHead(self.trunk), ItemHead(self.trunk)

    def item_scores(self, states: States) -> Tensor:
        return self._constrained(self.q.over(states), self.behaviour(states).over())

    def critic(self) -> QHead:
        return self.q

    def loss(self, batch: Batch) -> Tensor:
        query, following = self.behaviour(batch.states), batch.after
        logits = query.over(batch.candidates)
        with torch.no_grad():
            allowed = self._constrained(
                self.q.over(following, batch.candidates), logits[batch.next]
            )
            goal = self.backup(batch, self.target(following, batch.candidates.best(allowed)))
        td = F.huber_loss(self.q(batch.before, batch.action), goal, reduction="none")
        cloning = batch.candidates.gap(logits, query[batch.now].at(batch.action), batch.action)
        return batch.mean(td, batch.acted) + batch.mean(cloning, debiased=False)

    def _constrained(self, q: Tensor, logits: Tensor) -> Tensor:
        floor = logits.amax(1, keepdim=True) + math.log(self.config.threshold)
        return q.add_((logits - floor).clamp_(max=0), alpha=_STEEPNESS)
