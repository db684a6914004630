"""One user model of a twin: the feedback to an item, and the chance of leaving after it."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from longplay.learning.effects import (
    Coefficients,
    Regression,
    effects_of_taking,
    return_to_go,
    trust,
)
from longplay.learning.heads import QHead, StateHead
from longplay.learning.supervised import SupervisedConfig
from longplay.learning.training.batches import Batch, Batcher
from longplay.learning.training.loop import Trainer
from longplay.learning.trunk import States
from longplay.learning.user_model import UserModel
from longplay.mdp.fit import FitOptions, HeldOut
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
        # No answer is a level of its own.
        kept = edges[edges <= 0][-2:] if 0 in edges else edges[:0]
        shares = np.arange(1, LEVELS - len(kept)) / (LEVELS - len(kept))
        edges = np.union1d(np.quantile(values[values != 0], shares, method="lower"), kept)
    level = np.searchsorted(edges, values)
    return level, np.bincount(level, values) / np.bincount(level)


class Member(UserModel):
    """Feedback is ordinal: one logit for the pair, and a threshold for each level."""

    Config = MemberConfig
    values: Tensor  # (LEVELS,) each level's feedback; the unused ones repeat the last
    outcomes: Tensor  # (LEVELS, parts) each level's mean of a goal's parts, if there is a goal
    trusted: Tensor  # how far held-out events bear out an item's difference from the usual one

    def __init__(self, config: MemberConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.feedback, self.leaving = QHead(self.trunk), StateHead(self.trunk)
        self.trunk.keeps_opening = True
        self.thresholds = nn.Parameter(torch.zeros(LEVELS - 1))
        self.leaving_by_level = nn.Parameter(torch.zeros(LEVELS))
        self.register_buffer("values", torch.zeros(LEVELS))
        self.register_buffer("trusted", torch.ones(1))
        self.register_buffer(
            "outcomes", torch.zeros(LEVELS, len(domain.rules.goal)), bool(domain.rules.goal)
        )

    def item_scores(self, states: States) -> Tensor:
        return self.behaviour(states).over()

    def odds(self, states: States, items: Tensor) -> Tensor:
        """The logger's chance of each of (N, k) `items`, in nats over a uniform draw's."""
        return self.item_scores(states).log_softmax(1).gather(1, items) + math.log(
            self.domain.n_items
        )

    def above(self, logit: Tensor) -> Tensor:
        """(..., levels - 1): the chance that feedback passes each threshold."""
        return (logit[..., None] - self.thresholds.cummax(0).values).sigmoid()

    def expected(self, logit: Tensor) -> Tensor:
        return self.values[0] + self.above(logit) @ self.values.diff()

    def seen(self, above: Tensor, exposure: Tensor) -> Tensor:
        """`above`, for rows that may not be looked at, and then get no answer."""
        return torch.lerp((self.values[1:] <= 0).float(), above, exposure[..., None])

    def logits(self, states: States, items: Tensor, chances: Tensor) -> Tensor:
        """The feedback's logit for (N, k) `items`, drawn toward that of the logger's usual pick."""
        advantages = self.feedback.advantage(states).over()
        usual = (chances * advantages).sum(1, keepdim=True)
        own = torch.lerp(usual, advantages.gather(1, items), self.trusted)
        return self.feedback.value(states)[:, None] + own

    def added_hazard(self, states: States, items: Tensor) -> Tensor:
        """What each of (N, k) `items` adds to the chance of leaving, now or later."""
        alike = self.sameness_query(self.lately(states))
        return self.by_item[items] + (self.directions[items] * alike[:, None]).sum(2)

    def hazard(self, leaving: Tensor, added: Tensor, level: Tensor) -> Tensor:
        """The chance of leaving after a slate whose best feedback is `level`. `leaving` is a logit."""
        base = (leaving + self.leaving_by_level[level]).sigmoid()
        return torch.maximum(base + added, base / 3).clamp(max=1)

    @torch.no_grad()
    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        level, values = feedback_levels(train.histories.feedback)
        self.values.copy_(torch.from_numpy(np.pad(values, (0, LEVELS - len(values)), "edge")))
        if train.outcomes is not None:
            sums = np.array([np.bincount(level, part) for part in train.outcomes.T])
            means = np.pad(
                (sums / np.bincount(level)).T, ((0, LEVELS - len(values)), (0, 0)), "edge"
            )
            self.outcomes.copy_(torch.from_numpy(means))
        below = np.bincount(level, minlength=LEVELS).cumsum()[:-1] / len(level)
        self.thresholds.copy_(torch.from_numpy(below).logit(1e-6))
        self.leaving.bias.copy_(torch.tensor(train.ending.mean()).logit(1e-4))
        histories = train.histories
        self.peak = np.maximum.reduceat(level, histories.slate_offsets[:-1])[histories.slate]
        return {"level": level, "peak": self.peak}

    def loss(self, batch: Batch) -> Tensor:
        states, level = batch.before, batch["level"]
        passed = (level[:, None] > torch.arange(LEVELS - 1, device=level.device)).float()
        margins = self.feedback(states, batch.action)[:, None] - self.thresholds
        feedback = F.binary_cross_entropy_with_logits(margins, passed, reduction="none").sum(1)
        leaving = self.leaving(states) + self.leaving_by_level[batch["peak"]]
        left = F.binary_cross_entropy_with_logits(
            leaving, batch["terminated"].float(), reduction="none"
        )
        as_shown = batch.cross_entropy(self.behaviour) + _HAZARD_WEIGHT * left
        credited = batch["credited"]
        return batch.mean(feedback, credited) + batch.mean(as_shown, credited, debiased=False)

    def run_training(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        trainer.run(self.config.steps or max(self.steps_for(min(7 * len(train), 1e6)), 40))

    @torch.no_grad()
    def calibrate(self, train: Trajectories, valid: HeldOut, options: FitOptions) -> None:
        """Keep only the effects of items that unseen events bear out.

        A policy that learned from the same events chases the same noise. Once the model is
        calibrated on other events, agreeing with that noise earns it nothing.
        """
        self.find_directions()
        histories, events, exposure = self.picks_to_review(valid)

        def own_and_usual(states: States, items: Tensor) -> tuple[Tensor, Tensor]:
            logits = self.feedback.over(states)
            chances = self.item_scores(states).softmax(1)
            return self.expected(logits.gather(1, items[:, None])[:, 0]), self.expected(
                (chances * logits).sum(1)
            )

        own, usual = self.gather(histories, events, own_and_usual)
        surprise = histories.feedback[events] - exposure * usual
        self.trusted.fill_(min(trust(exposure * (own - usual), surprise), 1))
        self._learn_hazards(train, options)

    def _learn_hazards(self, train: Trajectories, options: FitOptions) -> None:
        """Fit the leavings that the network misses, by cross-validated regression."""
        histories, steps = train.histories, self.events_to_read(train, options)
        events = steps.events

        def read(states: States, items: Tensor) -> tuple[Tensor, ...]:
            return self.leaving(states), self.sameness(states, self.directions[items])

        logit, sameness = self.gather(histories, events, read, full_scores=False)
        logit += self.leaving_by_level.cpu().numpy()[self.peak[events]]
        missed = train.ending[events] - 1 / (1 + np.exp(-logit))
        episode, item = histories.episode[events], histories.item[events]
        by_take, explained = effects_of_taking(
            missed, item, train.positive[events], steps, self.domain.n_items
        )
        self.by_take.copy_(torch.from_numpy(by_take))
        missed = missed - explained
        at_once = Regression(missed - missed.mean(), episode)
        by_sameness = at_once.ridge(sameness - sameness.mean(0))
        later = Regression(-return_to_go(0 * missed, at_once.residual, steps, 0.75), episode)
        directions = self.directions.cpu().numpy()[item]
        by_direction = later.ridge(directions - directions.mean(0))
        self.keep_effects(
            Coefficients(by_sameness, by_direction, later.by_item(item, self.domain.n_items))
        )
        self.by_item += float(  # a slate's rows share the mean
            missed.mean() * steps.leads.mean()
            - (self.by_item.cpu().numpy()[item] + sameness @ by_sameness).mean()
        )
