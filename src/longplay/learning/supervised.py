"""Networks that learn to predict the logged item."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field

from longplay.learning.learner import Learner, LearnerConfig
from longplay.learning.training.batches import Batcher
from longplay.learning.training.loop import Trainer
from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories, ranges
from longplay.mdp.trajectories import Trajectories
from longplay.selection.selector import Selector

_CONTEXT = 200  # events read before a validation event
_LAST_PASS = 2e6  # transitions at most; in a larger log the hidden targets hardly matter


class SupervisedConfig(LearnerConfig):
    liked_only: bool = Field(False, description="Learn to predict only the liked events.")
    hidden_ids: float = Field(
        0.1, ge=0, le=1, description="Share of items that an update knows by description alone."
    )


class Supervised(Learner):
    """Predicts the logged item, and stops when the validation loss does not fall any more."""

    Config: ClassVar[type[LearnerConfig]] = SupervisedConfig

    def targets(self, trajectories: Trajectories) -> np.ndarray:
        """Which events are to be predicted."""
        return trajectories.liked if self.config.liked_only else trajectories.positive

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        return {"target": self.targets(train)}

    def run_training(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        steps, one_pass = self.config.steps, self.steps_for(len(train))
        if steps:
            return trainer.run(steps)
        # Without validation events, hide a few targets, and learn them once they have served.
        draws = np.random.default_rng(trainer.options.seed).random(len(train))
        held = valid or HeldOut(train, np.flatnonzero(draws < 0.1)).sample(4000, 0)
        last = 0 if valid else int(np.clip(one_pass, 20, self.steps_for(_LAST_PASS)))
        if last:
            batcher.columns["learned"][held.events] = False
        share = 0.92 if last else 1.0
        most = max(self.steps_for(self.most_transitions(train)), one_pass, 300)
        validate, first_check = self._validator(held), int(np.clip(3 * one_pass, 50, 1000))
        trainer.run(most if validate else 300, validate, first_check, share)
        if last:
            batcher.columns["learned"][:-1] = True
            trainer.run(last)

    def most_transitions(self, train: Trajectories) -> float:
        return min(100 * len(train), float(np.clip(10 * len(train), 3e6, 20e6)))

    def sample_of(self, held: HeldOut, wanted: np.ndarray) -> np.ndarray:
        """As many of the `wanted` held-out events as can be scored often."""
        most = int(np.clip(3e7 // self.domain.n_items, 150, 4000))
        most *= min(len(self.domain.rules.slate), 5)  # most rows of a slate tell little
        chosen = HeldOut(held.trajectories, held.events[wanted[held.events]])
        return chosen.sample(most, 0).events[:most]

    def abridged(self, histories: Histories, events: np.ndarray) -> tuple[Histories, np.ndarray]:
        """Only the history shortly before `events`, and their places in it."""
        begin = np.maximum(events + 1 - _CONTEXT, histories.offsets[histories.row[events]])
        near = np.zeros(len(histories.item), bool)
        near[kept := np.unique(ranges(begin, events + 1))] = True
        return histories.keep(near), np.searchsorted(kept, events)

    def _validator(self, held: HeldOut) -> Callable[[], float] | None:
        """The cross-entropy on `held`, at the temperature that makes it least.

        A network grows overconfident well before it ranks worse, and only the ranking is served.
        """
        chosen = self.sample_of(held, self.targets(held.trajectories))
        histories, events = self.abridged(held.trajectories.histories, chosen)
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
