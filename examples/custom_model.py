"""A model of your own: a clone of the log that copies well-rated events more.

longplay check custom_model:RewardWeighted
longplay compare LOG --models bc,mine=custom_model:RewardWeighted --set mine.beta=2
"""

from pydantic import Field

from longplay.learning.heads import ItemHead
from longplay.learning.supervised import Supervised, SupervisedConfig


class RewardWeighted(Supervised):
    """Reward-weighted regression."""

    class Config(SupervisedConfig):
        beta: float = Field(1.0, description="How much more a better reward counts.")

    def __init__(self, config, domain):
        super().__init__(config, domain)
        self.head = ItemHead(self.trunk)

    def item_scores(self, states):
        return self.head(states).over()

    def prepare(self, train):
        return {"reward": train.rewards()}

    def loss(self, batch):
        weight = (self.config.beta * batch["reward"]).exp()
        return batch.mean(batch.cross_entropy(self.head), weight)
