"""One user model of a twin: the feedback to an item, and the chance of leaving after it."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.batches import Batch, Batcher
from longplay.learning.effects import Coefficients, Effects, aftermath, trust
from longplay.learning.heads import QHead, StateHead
from longplay.learning.loop import Trainer
from longplay.learning.supervised import SupervisedConfig
from longplay.learning.trunk import States
from longplay.learning.user_model import UserModel
from longplay.mdp.fitting import FitOptions, HeldOut
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories

LEVELS = 10
_HAZARD_WEIGHT = 3.0


class MemberConfig(SupervisedConfig):
    dim: int = Field(48, ge=2, le=1024, multiple_of=2, description="Width of the embeddings.")
    hidden: int = Field(96, ge=2, le=4096, description="Width of the state.")
    learning_rate: float = Field(8e-3, gt=0, description="AdamW's step size.")
    sampled_items: int = Field(256, ge=0, description="Items scored in an update.")


def feedback_levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's level, of at most 10, and each level's mean.

    >>> [part.tolist() for part in feedback_levels(np.array([5.0, 2.0, 5.0]))]
    [[1, 0, 1], [2.0, 5.0]]
    """
    edges = np.unique(values)
    if len(edges) > LEVELS:
        edges = np.unique(np.quantile(values, np.arange(1, LEVELS) / LEVELS, method="lower"))
    level = np.searchsorted(edges, values)
    return level, np.bincount(level, values) / np.bincount(level)


class Member(UserModel):
    """Feedback is ordinal: one logit for the pair, and a threshold for each level."""

    Config = MemberConfig
    values: Tensor  # (LEVELS,) each level's feedback; the unused ones repeat the last
    trusted: Tensor  # how far held-out events bear out an item's difference from the usual one

    def __init__(self, config: MemberConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.feedback, self.leaving = QHead(self.trunk), StateHead(self.trunk)
        self.thresholds = nn.Parameter(torch.zeros(LEVELS - 1))
        self.leaving_by_level = nn.Parameter(torch.zeros(LEVELS))
        self.register_buffer("values", torch.zeros(LEVELS))
        self.register_buffer("trusted", torch.ones(1))

    def item_scores(self, states: States) -> Tensor:
        return self.behaviour(states).over()

    def above(self, logit: Tensor) -> Tensor:
        """(..., levels - 1): the chance that feedback passes each threshold."""
        return (logit[..., None] - self.thresholds.cummax(0).values).sigmoid()

    def expected(self, logit: Tensor) -> Tensor:
        return self.values[0] + self.above(logit) @ self.values.diff()

    def logit(self, states: States, items: Tensor, chances: Tensor) -> Tensor:
        """The feedback's logit for `items`, drawn toward that of the logger's usual pick."""
        query = self.feedback.advantage(states)
        usual = (chances * query.over()).sum(1)
        return self.feedback.value(states) + torch.lerp(usual, query.at(items), self.trusted)

    def hazard(self, states: States, items: Tensor, level: Tensor) -> Tensor:
        """The chance of leaving. What an item adds to later chances is charged at once."""
        base = (self.leaving(states) + self.leaving_by_level[level]).sigmoid()
        added = (
            self.by_item[items] + self.sameness(states, self.directions[items]) @ self.by_sameness
        )
        return torch.maximum(base + added, base / 3).clamp(max=1)

    @torch.no_grad()
    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        level, values = feedback_levels(train.histories.feedback)
        self.values.copy_(torch.from_numpy(np.pad(values, (0, LEVELS - len(values)), "edge")))
        below = np.bincount(level, minlength=LEVELS).cumsum()[:-1] / len(level)
        self.thresholds.copy_(torch.from_numpy(below).logit(1e-6))
        self.leaving.bias.copy_(torch.tensor(train.terminated.mean()).logit(1e-4))
        self.level = level
        return {"level": level}

    def loss(self, batch: Batch) -> Tensor:
        states, level = batch.states[batch.now], batch["level"]
        passed = (level[:, None] > torch.arange(LEVELS - 1, device=level.device)).float()
        margins = self.feedback(states, batch.action)[:, None] - self.thresholds
        feedback = F.binary_cross_entropy_with_logits(margins, passed, reduction="none").sum(1)
        leaving = self.leaving(states) + self.leaving_by_level[level]
        left = F.binary_cross_entropy_with_logits(
            leaving, batch["terminated"].float(), reduction="none"
        )
        return batch.mean(batch.cross_entropy(self.behaviour) + feedback + _HAZARD_WEIGHT * left)

    def teach(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        trainer.run(self.config.steps or max(self.steps_for(min(7 * len(train), 1e6)), 40))

    @torch.no_grad()
    def calibrate(self, train: Trajectories, valid: HeldOut, options: FitOptions) -> None:
        """Keep only the effects of items that unseen events bear out.

        A policy that learned from the same events chases the same noise. Once the model is
        calibrated on other events, agreeing with that noise earns it nothing.
        """
        self.review(valid)
        self.find_directions()
        histories, events = self.abridged(valid, np.ones(len(valid.trajectories), bool))

        def own_and_usual(states: States, items: Tensor) -> tuple[Tensor, Tensor]:
            logits = self.feedback.over(states)
            chances = self.item_scores(states).softmax(1)
            return self.expected(logits.gather(1, items[:, None])[:, 0]), self.expected(
                (chances * logits).sum(1)
            )

        own, usual = self.gather(histories, events, own_and_usual)
        self.trusted.fill_(min(trust(own - usual, histories.feedback[events] - usual), 1))
        self._learn_hazards(train, options)

    def _learn_hazards(self, train: Trajectories, options: FitOptions) -> None:
        """Fit the leavings that the network misses, by cross-validated regression."""
        histories = train.histories
        events = self.events_to_read(train, options)

        def read(states: States, items: Tensor) -> tuple[Tensor, ...]:
            return self.leaving(states), self.sameness(states, self.directions[items])

        logit, sameness = self.gather(histories, events, read, full_scores=False)
        logit += self.leaving_by_level.cpu().numpy()[self.level[events]]
        missed = train.terminated[events] - 1 / (1 + np.exp(-logit))
        episode, item = histories.episode[events], histories.item[events]
        at_once = Effects(missed - missed.mean(), episode)
        by_sameness = at_once.ridge(sameness - sameness.mean(0))
        later = Effects(
            -aftermath(0 * missed, at_once.residual, histories.starts[events], 0.75), episode
        )
        directions = self.directions.cpu().numpy()[item]
        by_direction = later.ridge(directions - directions.mean(0))
        self.keep_effects(
            Coefficients(by_sameness, by_direction, later.by_item(item, self.domain.n_items))
        )
        self.by_item += float(
            missed.mean() - (self.by_item.cpu().numpy()[item] + sameness @ by_sameness).mean()
        )
