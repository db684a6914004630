"""Networks that learn to predict the logged item."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from longplay.learning.batches import Batcher
from longplay.learning.learner import Learner, LearnerConfig
from longplay.learning.loop import Trainer
from longplay.mdp.fitting import HeldOut
from longplay.mdp.histories import Histories, ranges
from longplay.mdp.selector import Selector
from longplay.mdp.trajectories import Trajectories

_CONTEXT = 200  # events read before a validation event
_LAST_PASS = 2e6  # transitions at most; in a larger log the hidden targets hardly matter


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
        transitions = min(100 * len(train), np.clip(10 * len(train), 3e6, 20e6))
        most = max(self.steps_for(transitions), one_pass, 300)
        # Without validation events, hide a few targets, and learn them once they have served.
        draws = np.random.default_rng(trainer.options.seed).random(len(train))
        held = valid or HeldOut(train, np.flatnonzero(draws < 0.1)).sample(4000, 0)
        if not valid:
            batcher.columns["learned"][held.events] = False
        validate = self._validator(held)
        first_check = int(np.clip(3 * one_pass, self.least_steps(train), 1000))
        trainer.run(most if validate else 300, validate, first_check, 1.0 if valid else 0.92)
        trainer.with_mean(lambda: self.review(held))
        if not valid:
            batcher.columns["learned"][:-1] = True
            trainer.run(int(np.clip(one_pass, 20, self.steps_for(_LAST_PASS))))

    def least_steps(self, train: Trajectories) -> int:
        """Updates before the first validation."""
        return 50

    def review(self, held: HeldOut) -> None:
        """A chance to look at events that the weights have not learned from."""

    def sample_of(self, held: HeldOut, wanted: np.ndarray) -> np.ndarray:
        """As many of the `wanted` held-out events as can be scored often."""
        most = int(np.clip(3e7 // self.domain.n_items, 150, 4000))
        most *= min(len(self.domain.rules.slate), 5)  # most rows of a slate tell little
        return (
            HeldOut(held.trajectories, held.events[wanted[held.events]])
            .sample(most, 0)
            .events[:most]
        )

    def abridged(self, held: HeldOut, wanted: np.ndarray) -> tuple[Histories, np.ndarray]:
        """`sample_of` the events, with only the history shortly before them."""
        histories, events = held.trajectories.histories, self.sample_of(held, wanted)
        begin = np.maximum(events + 1 - _CONTEXT, histories.offsets[histories.row[events]])
        near = np.zeros(len(wanted), bool)
        near[kept := np.unique(ranges(begin, events + 1))] = True
        return histories.keep(near), np.searchsorted(kept, events)

    def _validator(self, held: HeldOut) -> Callable[[], float] | None:
        """The cross-entropy on `held`, at the temperature that makes it least.

        A network grows overconfident well before it ranks worse, and only the ranking is served.
        """
        histories, events = self.abridged(held, self.targets(held.trajectories))
        if len(events) < 20:
            return None
        n_items = self.domain.n_items
        selector = Selector(n_items, self.domain.rules.repeats)

        def validate() -> float:
            totals, count = torch.zeros(3), 0
            for at, scores in self.scores_along(histories, events):
                barred, item = selector.choices_before(histories, at).barred, histories.item[at]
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
