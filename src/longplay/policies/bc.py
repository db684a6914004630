"""Behaviour cloning."""

from torch import Tensor

from longplay.learning.heads import ItemHead
from longplay.learning.supervised import Supervised, SupervisedConfig
from longplay.learning.training.batches import Batch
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
        return batch.mean(batch.cross_entropy(self.head), batch["target"])
