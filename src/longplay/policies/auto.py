"""The default model."""

from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longplay.learning.effects import Coefficients, Picks, lasting_effects, trust
from longplay.learning.heads import QHead
from longplay.learning.learner import Learner
from longplay.learning.network import NetworkState
from longplay.learning.supervised import SupervisedConfig
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.learning.user_model import UserModel
from longplay.mdp.episodes import EpisodeRule
from longplay.mdp.fit import Fit, FitOptions, HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain
from longplay.mdp.provenance import Recommended
from longplay.mdp.trajectories import SESSION_REWARD, RewardRule, Trajectories

_REPEAT_COST = 6.0  # nats
_FREE_REPEATS = 0.25  # the rate of logged repeats from which they cost nothing
# Effects are measured under the logger. A better policy's users stay longer, and feel them longer.
_COMPOUNDING = 3.0
_SAMPLED = 1000
_LEAST_VARIATION = 0.005  # of the logger's picks. With less, an effect is mostly extrapolation.


class AutoConfig(SupervisedConfig):
    search = SupervisedConfig.search | {"lean": (0.4, 3.0)}
    lean: float = Field(1.1, ge=0, description="Nats of support given up for one spread of value.")
    gamma: float = Field(0.85, ge=0, lt=1, description="Discount on an item's later effects.")
    anchor: float = Field(1.5, ge=0, description="Weight of the tastes known as an episode began.")
    variety: float = Field(8, ge=0, description="Nats against more of what an episode has had.")
    reward: RewardRule = Field(SESSION_REWARD, description="What the return is the sum of.")
    episode: EpisodeRule | None = Field(None, description="This model's own episode rule.")
    recommended: Recommended = Field("auto", description="This model's own reading of the log.")


class Auto(UserModel):
    """Predicts what users take and like, then leans toward the return as far as the log bears out.

    score = log P(logged) + log P(liked) + lean * (reward now + harm to the rest of the episode)

    A greedy policy picks more narrowly than its logger, and drifts into states that the log does
    not cover. So when it leans, repeats and sameness within an episode cost a little too.
    """

    Config = AutoConfig
    long_term = reviews = True
    levels: Tensor  # the least and the most reward
    lean: Tensor  # nats for a unit of reward; 0 where the log gives no ground for leaning
    narrowness: Tensor  # how much to mind repeats and sameness: 0 if the logger repeats freely
    trusted: Tensor  # 1 if held-out events bear out the expected feedback, else 0

    def __init__(self, config: AutoConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.liking, self.feedback = QHead(self.trunk), QHead(self.trunk)
        self.trunk.keeps_opening = domain.rules.episode != "user" and len(domain.rules.slate) == 1
        self.graded = domain.rules.feedback.kind != "none"
        for name, size in (("levels", 2), ("lean", 1), ("trusted", 1), ("narrowness", 1)):
            self.register_buffer(name, torch.zeros(size))

    def item_scores(self, states: States) -> Tensor:
        scores = self.behaviour(states).over()
        liking = self.liking.over(states) if self.graded else None
        if self.leans:
            lately, repeats = self.lately(states), self.narrowness * states.traits[:, 1]
            states.add_recent(scores, -_REPEAT_COST * repeats)
            weariness = self.config.variety * self.narrowness * lately[:, -1]
            scores -= states.products(weariness, self.directions)
            harm = (self._later(states, lately) - self._ceiling(lately)).clamp_(max=0)
            if liking is not None and self.lets_down:
                harm = harm + liking.sigmoid() * states.of_items(self.by_take)
            scores.addcmul_(harm, self.lean, value=_COMPOUNDING)
            scores.addcmul_(self._feedback_now(states), self.lean * self.trusted)
        return scores if liking is None else scores.sub_(F.softplus(liking.neg_()))

    def train(self, mode: bool = True) -> Self:
        # Read here, so that scoring never branches on a tensor and can be exported.
        self.leans, self.tires = bool(self.lean), bool(self.by_sameness.any())
        self.lets_down = bool(self.by_take.any())
        self.departs = self.tires or bool(self.by_item.any())
        return super().train(mode)

    @torch.no_grad()
    def value_parts(self, state: NetworkState, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward expected now, and the effect on later rewards against the mean item's."""
        states = state.states
        lasting = self._later(states, self.lately(states))
        if self.lets_down:
            lasting = lasting + self.liking.over(states).sigmoid() * self.by_take
        parts = self._expected_feedback(states), lasting
        now, later = (part.expand(len(items), -1).cpu().numpy() for part in parts)
        rows = np.arange(len(items))
        return now[rows, items], later[rows, items] - later.mean(1)

    def go_on_from(self, earlier: Learner, steps: int, turns: np.ndarray) -> None:
        """No event is held out now, so what held-out events showed then still stands."""
        assert isinstance(earlier, Auto)
        super().go_on_from(earlier, steps, turns)
        self.trusted.copy_(earlier.trusted)
        self.reviews = False

    def least_steps(self, train: Trajectories) -> int:
        """On a small log the behaviour head is at its best long before the feedback head, which
        matters more if the model is going to lean."""
        return 250 if train.propensity is not None else super().least_steps(train)

    def targets(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.liked

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        values = self._gains(train.histories)
        self.all_own = not train.credited.any()
        self.levels.copy_(torch.tensor([values.min(), values.max()]))
        return {"level": (values - values.min()) / (np.ptp(values) or 1)}

    def loss(self, batch: Batch) -> Tensor:
        states, counted = (
            batch.before,
            batch["liked"] if self.config.liked_only else None,
        )
        loss = batch.mean(batch.cross_entropy(self.behaviour), counted, debiased=False)
        # Feedback on what users chose for themselves says little of what they would be shown.
        shown = batch["credited"] | self.all_own
        shown = shown if counted is None else shown & counted
        for head, column in ((self.liking, "liked"), (self.feedback, "level")) * self.graded:
            logit, outcome = head(states, batch.action), batch[column].float()
            errors = F.binary_cross_entropy_with_logits(logit, outcome, reduction="none")
            loss = loss + batch.mean(errors, shown)
        return loss

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit:
        budget = options.budget and 0.8 * options.budget
        fit = super().fit(train, valid, options.model_copy(update={"budget": budget}))
        # Users who chose for themselves would not have taken just anything. For them the surest
        # gain is what they would choose and like.
        if self.config.lean and self.domain.rules.recommended:
            self._learn_to_lean(train, options)
        self.eval()
        return fit

    def review(self, held: HeldOut) -> None:
        """Test whether held-out feedback bears out the differences that the head expects."""
        histories, events, exposure = self.picks_to_review(held)
        if len(events):
            own, usual = self.gather(
                histories, events, lambda *pick: self._own_and_usual(*pick)[:2]
            )
            surprise = self._gains(histories)[events] - exposure * usual
            self.trusted.fill_(trust(exposure * (own - usual), surprise) > 0)

    def _learn_to_lean(self, train: Trajectories, options: FitOptions) -> None:
        histories, n_items = train.histories, self.domain.n_items
        self.find_directions()
        steps, slate = self.events_to_read(train, options, n_items), self.domain.rules.slate
        item, gains, taken, ending = (
            part[steps.events]
            for part in (histories.item, self._gains(histories), train.positive, train.ending)
        )
        picks = Picks(
            item,
            steps,
            gains,
            taken,
            ending,
            *self.gather(histories, steps.events, self._surprises),
        )
        if picks.variation < _LEAST_VARIATION:
            return
        effects, by_take = lasting_effects(picks, n_items, self.config.gamma)
        taking = torch.from_numpy(by_take)[None]
        self.by_take.copy_((taking - _typical_good(taking)).clamp(max=0)[0])
        # They were measured in the mean position, and the feedback now is that in the best one.
        effects = Coefficients(*(part / float(np.mean(slate)) for part in effects))
        self.keep_effects(effects)
        self.narrowness.fill_(max(1 - len(slate) * _repeat_rate(picks) / _FREE_REPEATS, 0))
        later = (
            effects.item[picks.item]
            + picks.direction @ effects.direction
            + picks.sameness @ effects.sameness
        )
        spread = max(picks.appeal.std(), 0.15 * later.std())
        self.lean.fill_(self.config.lean / spread if spread > 1e-6 else 0)

    def _gains(self, histories: Histories) -> np.ndarray:
        """What it aims to add up over an episode."""
        feedback = self.domain.rules.feedback
        liked = feedback.liked(histories.feedback)
        return Trajectories(histories, feedback, liked, np.zeros_like(liked)).rewards(
            self.config.reward
        )

    def _surprises(self, states: States, items: Tensor) -> tuple[Tensor, ...]:
        """The state, and how each logged item differs from the logger's usual pick there."""
        own, usual, chances = self._own_and_usual(states, items)
        direction = self.directions[items] - chances @ self.directions
        return states.hidden, (own - usual)[:, None], self.sameness(states, direction), direction

    def _own_and_usual(self, states: States, items: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The feedback expected of each item and of the logger's pick, and the logger's chances."""
        chances = self.behaviour(states).over().softmax(1)
        expected = self._expected_feedback(states)
        return expected.gather(1, items[:, None])[:, 0], (chances * expected).sum(1), chances

    def _feedback_now(self, states: States) -> Tensor:
        """The feedback expected at this state, and at the episode's first.

        In the log, each pick tells something that the logger knew. The policy's own picks tell
        nothing, yet the state reads them the same way. The first state has read none of them.
        This matters once lasting effects steer the picks away from any that the logger made.
        """
        now = self._expected_feedback(states)
        if self.trunk.keeps_opening and self.departs:
            now.add_(self._expected_feedback(states.at_opening()), alpha=self.config.anchor)
        return now

    def _later(self, states: States, lately: Tensor) -> Tensor:
        """Each item's effect on the rest of the episode: one row for all, or one for each state."""
        later = states.of_items(self.by_item)
        if self.tires:
            return later + states.products(self.sameness_query(lately), self.directions)
        return later

    def _ceiling(self, lately: Tensor) -> Tensor:
        """`_typical_good` of `_later`, over an even sample of a large catalogue."""
        sample = slice(None, None, max(self.domain.n_items // _SAMPLED, 1))
        later = self.by_item[None, sample]
        if self.tires:
            later = later + self.sameness_query(lately) @ self.directions[sample].T
        return _typical_good(later)

    def _expected_feedback(self, states: States) -> Tensor:
        least, most = self.levels
        return self.feedback.over(states).sigmoid_().mul_(most - least).add_(least)


def _repeat_rate(picks: Picks) -> float:
    """How often an item comes again within its episode, at whichever short lag that is commonest."""
    episode, rates = picks.steps.starts.cumsum(), []
    for lag in range(1, 9):
        within = episode[lag:] == episode[:-lag]
        rates.append((picks.item[lag:] == picks.item[:-lag])[within].sum() / max(within.sum(), 20))
    return max(rates)


def _typical_good(effects: Tensor) -> Tensor:
    """Just under each row's typical good effect. Any above it count as no better.

    So harm is avoided, but the best-looking effect is not chased: that would chase its noise.

    >>> _typical_good(torch.tensor([[0.0, 0.0, 3.0, 5.0]])).tolist()
    [[3.0]]
    """
    mean = effects.mean(1, keepdim=True)
    centred = effects - mean
    excess = centred.clamp(min=0).mean(1, keepdim=True)
    good = centred.sign().clamp_(min=0).mean(1, keepdim=True).clamp_(1e-6, 1 - 1e-6)
    return mean + 0.75 * excess / good - 0.25 * excess / (1 - good)
