"""Discrete soft actor-critic."""

import math

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.embeddings import EmbeddingTable
from longplay.learning.heads import ItemHead, QHead
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.learning.values import ValueConfig, ValueLearner
from longplay.mdp.policy import Domain


class SACConfig(ValueConfig):
    search = ValueConfig.search | {"entropy": (0.3, 0.95)}
    entropy: float = Field(
        0.7, gt=0, lt=1, description="The actor's target entropy, as a share of the most possible."
    )


class SAC(ValueLearner):
    """Discrete SAC (Christodoulou, 2019): two critics, an actor, and a learned temperature."""

    Config = SACConfig

    def __init__(self, config: SACConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.critics = nn.ModuleList(QHead(self.trunk) for _ in range(2))
        # Its own table, and no gradient to the trunk: the actor must not bend what critics read.
        self.actor = ItemHead(self.trunk, EmbeddingTable(domain.n_items, config.dim, std=0.05))
        self.log_temperature = nn.Parameter(torch.tensor([math.log(0.1)]))

    def item_scores(self, states: States) -> Tensor:
        return self.actor(states).over()

    def critic(self) -> nn.Module:
        return self.critics

    def loss(self, batch: Batch) -> Tensor:
        states, candidates = batch.states, batch.candidates
        temperature = self.log_temperature.detach().exp()
        logits = self.actor(states.detach()).over(candidates)
        with torch.no_grad():
            weighted = candidates.corrected(logits)
            pi = weighted.softmax(1)
            log_normaliser = weighted.amax(1) - pi.amax(1).log()
            entropy = log_normaliser - (pi * logits).sum(1)
            first, second = (critic.over(states, candidates) for critic in self.target)
            soft_q = torch.minimum(first, second, out=first).addcmul_(logits, -temperature)
            mean_q = (pi * soft_q).sum(1)
            goal = self.backup(batch, (mean_q + temperature * log_normaliser)[batch.next])
            # The exact gradient, by the logits, of E[temperature * log pi - Q] under pi.
            # With autograd's, `train` takes a sixth longer.
            slope = soft_q.sub_(mean_q[:, None]).mul_(pi)
        actor = -(logits * slope).sum(1)[batch.now]
        critics = sum(
            F.huber_loss(critic(batch.before, batch.action), goal, reduction="none")
            for critic in self.critics
        )
        excess = entropy[batch.now] - self.config.entropy * math.log(self.domain.n_items)
        steering = actor + self.log_temperature * excess
        unreported = steering - steering.detach()  # the curve shows the critics' loss
        return batch.mean(critics + unreported, batch.acted)
