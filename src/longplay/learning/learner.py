"""Networks that learn from a log: the supervised kind, and the kind that learns values."""

import math
import time
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from longplay.learning.batches import Batch, Batcher
from longplay.learning.encoders import EncoderConfig
from longplay.learning.hardware import pick_device, seeded
from longplay.learning.loop import Lesson, Trainer
from longplay.learning.network import Network
from longplay.learning.tokens import lanes
from longplay.mdp.episodes import EpisodeRule
from longplay.mdp.fitting import Fit, FitOptions, HeldOut
from longplay.mdp.policy import Domain, batches
from longplay.mdp.selector import Selector
from longplay.mdp.trajectories import RewardRule, Trajectories

_FAVOURITES_EVERY = 100


class LearnerConfig(EncoderConfig):
    steps: int | None = Field(None, ge=1, description="Updates. By default, chosen from the log.")
    batch_size: int = Field(1024, ge=1, le=1 << 17, description="Transitions in an update.")
    chunk: int = Field(16, ge=1, le=512, description="Consecutive transitions of one user in it.")
    learning_rate: float = Field(3e-3, gt=0, description="AdamW's step size.")
    weight_decay: float = Field(0.1, ge=0, description="AdamW's decay.")
    sampled_items: int = Field(
        1024,
        ge=0,
        description="Items scored in an update, if there are over twice as many. 0: all.",
    )


class Learner(Network):
    """A network with a loss. Subclasses define `item_scores` and `loss`."""

    Config: ClassVar[type[LearnerConfig]] = LearnerConfig
    #: Whether `fit` takes long enough to get a share of a time budget.
    budgeted = True

    def __init__(self, config: Any, domain: Domain) -> None:
        super().__init__(config, domain)
        self.config = config

    @classmethod
    def create(cls, config: Any, domain: Domain, seed: int, device: str) -> "Learner":
        with seeded(seed):
            return cls(config, domain).to(pick_device(device)).eval()

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        """Get ready to learn. Returns any further per-event columns that `loss` reads."""
        return {}

    def after_update(self, step: int) -> None:
        """Work between updates, such as moving a target network."""

    def teach(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        """Run the updates."""
        raise NotImplementedError

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit:
        began, config = time.perf_counter(), self.config
        length = min(config.chunk, config.batch_size)
        width = config.batch_size // length
        with seeded(options.seed):
            batcher = Batcher(self.trunk, train, self.prepare(train), width, config.sampled_items)

            def loss(positions: Tensor) -> tuple[Tensor, Tensor]:
                batch = batcher(positions)
                return self.loss(batch), batch.weight.sum()

            def after_update(step: int) -> None:
                self.after_update(step)
                if step % _FAVOURITES_EVERY == 0:
                    self._keep_favourites(batcher)

            positions = lanes(batcher.tokens.offsets, length + 1, width, options.seed)
            rates = config.learning_rate, config.weight_decay
            trainer = Trainer(Lesson(self, positions, loss, *rates, after_update), options, began)
            self.teach(trainer, batcher, train, valid)
            return trainer.finish()

    def steps_for(self, transitions: float) -> int:
        return math.ceil(transitions / self.config.batch_size)

    @torch.no_grad()
    def _keep_favourites(self, batcher: Batcher) -> None:
        """Keep the items that the network now ranks highest in every sample."""
        if batcher.sampler and batcher.latest:
            states = batcher.latest[next(batches(len(batcher.latest), self.domain.n_items))]
            most = batcher.sampler.size // 4
            best = self.item_scores(states).topk(max(most // len(states), 1)).indices
            batcher.sampler.keep(best.unique()[:most].cpu().numpy())


class SupervisedConfig(LearnerConfig):
    liked_only: bool = Field(False, description="Learn to predict only the liked events.")


class Supervised(Learner):
    """Predicts the logged item, and stops when the validation loss does not fall any more."""

    Config: ClassVar[type[LearnerConfig]] = SupervisedConfig

    def targets(self, trajectories: Trajectories) -> np.ndarray:
        """Which events are to be predicted."""
        return trajectories.liked if self.config.liked_only else trajectories.positive

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        return {"target": self.targets(train)}

    def teach(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        if self.config.steps:
            return trainer.run(self.config.steps)
        one_pass = self.steps_for(len(train))
        most = max(self.steps_for(min(100 * len(train), 30e6)), one_pass, 300)
        first_check = int(np.clip(2 * one_pass, 60, 1000))
        if valid:
            return trainer.run(most, self._validator(valid), first_check)
        # Without validation events, hide a few targets; once they have said when to stop, learn them.
        rng = np.random.default_rng(trainer.options.seed)
        hidden = HeldOut(train, np.flatnonzero(rng.random(len(train)) < 0.05)).sample(4000, 0)
        batcher.columns["learned"][hidden.events] = False
        validate = self._validator(hidden)
        trainer.run(most if validate else 300, validate, first_check, budget_share=0.9)
        batcher.columns["learned"][:-1] = True
        trainer.run(max(one_pass, 20))

    def _validator(self, held: HeldOut) -> Callable[[], float] | None:
        """The cross-entropy on `held`, at the temperature that makes it least.

        A network grows overconfident well before it ranks worse, and only the ranking is served.
        """
        histories, n_items = held.trajectories.histories, self.domain.n_items
        events = held.events[self.targets(held.trajectories)[held.events]]
        if len(events) < 20:
            return None
        most = int(np.clip(4e7 // n_items, 300, 4000))
        events = HeldOut(held.trajectories, events).sample(most, 0).events
        selector = Selector(n_items, self.domain.rules.repeats)

        def validate() -> float:
            totals, count = torch.zeros(3), 0
            for at, scores in self.scores_along(histories, events):
                barred, item = selector.barred_before(histories, at), histories.item[at]
                np.putmask(scores, barred, -1e4)
                open = torch.from_numpy(~barred[np.arange(len(at)), item])
                target = torch.where(open, torch.from_numpy(item).long(), -100)
                for index, sharpness in enumerate((1.0, 0.8, 0.64)):
                    logits = torch.from_numpy(scores) * sharpness
                    totals[index] += torch.nn.functional.cross_entropy(
                        logits, target, reduction="sum"
                    )
                count += int(open.sum())
            return float(totals.min()) / max(count, 1)

        return validate


class ValueConfig(LearnerConfig):
    reward: RewardRule | None = Field(None, description="By default, chosen from the feedback.")
    episode: EpisodeRule | None = Field(None, description="This model's own episode rule.")
    gamma: float = Field(0.9, ge=0, lt=1, description="Discount per step.")
    target_every: int = Field(25, ge=1, description="Updates between copies to the target network.")


class ValueLearner(Learner):
    """Learns from rewards, for a number of updates scaled to the log.

    Neither NDCG nor the TD loss tells a good value model from a bad one, so neither stops it.
    """

    Config: ClassVar[type[LearnerConfig]] = ValueConfig

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        return {"reward": train.rewards(self.config.reward)}

    def teach(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        transitions = max(min(15 * len(train), 4e6), len(train))
        trainer.run(self.config.steps or max(self.steps_for(transitions), 200))

    def backup(self, batch: Batch, next_value: Tensor) -> Tensor:
        """reward + gamma * next value. An episode that was only truncated keeps its future."""
        return batch["reward"] + self.config.gamma * next_value.masked_fill(batch["terminated"], 0)
