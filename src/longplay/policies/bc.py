"""Behaviour cloning."""

from torch import Tensor

from longplay.learning.batches import Batch
from longplay.learning.heads import ItemHead
from longplay.learning.learner import Supervised, SupervisedConfig
from longplay.learning.trunk import States
from longplay.mdp.policy import Domain


class BC(Supervised):
    """Behaviour cloning: cross-entropy on the logged item."""

    def __init__(self, config: SupervisedConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.head = ItemHead(self.trunk)

    def item_scores(self, states: States) -> Tensor:
        return self.head(states).over()

    def loss(self, batch: Batch) -> Tensor:
        query = self.head(batch.states[batch.now])
        logits, logged = query.over(batch.candidates), query.at(batch.action)
        return batch.mean(batch.candidates.gap(logits, logged, batch.action), batch["target"])
