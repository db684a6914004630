"""The logging policy's chance of each pick, for a log that does not record them all."""

from dataclasses import replace

from torch import Tensor

from longplay.learning.heads import ItemHead
from longplay.learning.learner import Learner, LearnerConfig
from longplay.learning.training.batches import Batch, Batcher
from longplay.learning.training.loop import Trainer
from longplay.learning.trunk import States
from longplay.mdp.fit import HeldOut
from longplay.mdp.item_text import ItemText
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories

_PASSES, _MOST_TRANSITIONS, _LEAST_UPDATES = 4, 6e5, 40


class Propensities(Learner):
    """A brief clone of the logging policy, of its ignored picks too. Its scores are chances."""

    scores_among = False

    def __init__(self, config: LearnerConfig, domain: Domain) -> None:
        # It scores only logged items, so their text would cost time and add little.
        super().__init__(config, replace(domain, items=replace(domain.items, text=ItemText())))
        self.head = ItemHead(self.trunk)

    def item_scores(self, states: States) -> Tensor:
        return self.head(states).over().softmax(1)

    def loss(self, batch: Batch) -> Tensor:
        return batch.mean(batch.cross_entropy(self.head), batch["credited"], debiased=False)

    def run_training(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        usual = self.steps_for(min(_PASSES * len(train), _MOST_TRANSITIONS))
        trainer.run(self.config.steps or max(usual, _LEAST_UPDATES))
