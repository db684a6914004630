"""The default model."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from longplay.learning.batches import Batch
from longplay.learning.effects import Picks, lasting_effects, trust
from longplay.learning.heads import ItemHead, QHead
from longplay.learning.supervised import Supervised, SupervisedConfig
from longplay.learning.trunk import States
from longplay.mdp.fitting import Fit, FitOptions, HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, batches
from longplay.mdp.selector import Selector
from longplay.mdp.trajectories import Trajectories

K = {}
_SAMENESS_DECAYS = (0.3, 0.7, 0.9)
_MOST_EVENTS, _MOST_CELLS = 400_000, 1e9  # read for the lasting effects
_SHORTLIST_GAP = 1.9  # nats
_REPEAT_PENALTY = 2.0  # nats


class AutoConfig(SupervisedConfig):
    lean: float = Field(1.2, ge=0, description="Nats of support given up for one spread of value.")
    gamma: float = Field(0.85, ge=0, lt=1, description="Discount on an item's later effects.")
    recommended: Literal["auto", "yes", "no"] = Field(
        "auto", description="Whether logged items were recommended, or were the users' own choices."
    )


class Auto(Supervised):
    """Predicts what users take and like, then leans toward the return as far as the log bears out.

    score = log P(logged) + log P(liked) + lean * (feedback now + harm to the rest of the episode)
    """

    Config = AutoConfig
    levels: Tensor  # the least and the most feedback
    lean: Tensor  # nats for a unit of feedback; 0 where the log gives no ground for leaning
    trusted: Tensor  # how far held-out events bear out the expected feedback
    directions: Tensor  # (items, dim) centred embeddings of length 1
    by_sameness: Tensor
    by_item: Tensor

    def __init__(self, config: AutoConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.behaviour = ItemHead(self.trunk)
        self.liking, self.feedback = QHead(self.trunk), QHead(self.trunk)
        self.graded = domain.rules.feedback.kind != "none"
        self.gap: float | None = None
        shapes = {
            "levels": 2,
            "lean": 1,
            "trusted": 1,
            "by_sameness": len(_SAMENESS_DECAYS),
            "by_item": domain.n_items,
        }
        for name, size in shapes.items():
            self.register_buffer(name, torch.zeros(size))
        self.register_buffer("directions", torch.zeros(domain.n_items, config.dim))

    def item_scores(self, states: States) -> Tensor:
        scores = self.behaviour(states).over()
        if self.lean:
            self._discourage_repeats(states, scores)
            now, later = self.now_and_later(states)
            # Only harm counts. Chasing the best-looking effect would chase the estimate's noise.
            harm = later.sub_(later.mean(1, keepdim=True)).clamp_(max=0)
            scores.addcmul_(harm.addcmul_(now, self.trusted), self.lean)
        return scores.add_(F.logsigmoid(self.liking.over(states))) if self.graded else scores

    def now_and_later(self, states: States) -> tuple[Tensor, Tensor]:
        """(N, items) each: the feedback expected now, and the effect on the rest of the episode."""
        sameness = (self._lately(states) * self.by_sameness[:, None]).sum(1)
        return self._expected_feedback(states), torch.addmm(
            self.by_item, sameness, self.directions.T
        )

    def targets(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.liked

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        values = train.feedback.tamed(train.histories.feedback)
        self.levels.copy_(torch.tensor([values.min(), values.max()]))
        return {"level": (values - values.min()) / (np.ptp(values) or 1)}

    def loss(self, batch: Batch) -> Tensor:
        loss, states = batch.cross_entropy(self.behaviour), batch.states[batch.now]
        for head, column in ((self.liking, "liked"), (self.feedback, "level")) * self.graded:
            logit, outcome = head(states, batch.action), batch[column].float()
            loss = loss + K.get(column, 1) * F.binary_cross_entropy_with_logits(
                logit, outcome, reduction="none"
            )
        return batch.mean(loss, batch["liked"] if self.config.liked_only else None)

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit:
        budget = options.budget and 0.85 * options.budget
        fit = super().fit(train, valid, options.model_copy(update={"budget": budget}))
        if self.gap is None:  # a fixed number of steps holds nothing out
            self.review(valid or HeldOut(train, np.arange(0, len(train), 10)))
        if self.config.lean and self._was_recommended(train):
            self._learn_to_lean(train, options.seed)
        return fit

    @torch.no_grad()
    def review(self, held: HeldOut) -> None:
        """Judge the feedback head, and measure how far below the favourite logged items fall."""
        histories, events = self.abridged(held, np.ones(len(held.trajectories), bool))
        selector, found = Selector(self.domain.n_items, self.domain.rules.repeats), []
        for at, states in self._blocks(histories, events):
            logits, rows = self.behaviour(states).over(), np.arange(len(at))
            expected = self._expected_feedback(states)
            usual = (logits.softmax(1) * expected).sum(1).cpu().numpy()
            own = (part.cpu().numpy()[rows, histories.item[at]] for part in (logits, expected))
            barred = selector.barred_before(histories, at)
            favourite = logits.cpu().numpy().max(1, where=~barred, initial=-np.inf)
            found.append(
                (favourite, *own, usual, self.domain.rules.feedback.tamed(histories.feedback[at]))
            )
        if found:
            favourite, logged, predicted, usual, actual = map(
                np.concatenate, zip(*found, strict=True)
            )
            self.gap = float((favourite - logged).clip(0).mean())
            self.trusted.fill_(min(trust(predicted - usual, actual - usual), 1))

    def _was_recommended(self, train: Trajectories) -> bool:
        """Whether another item could have been put in a logged one's place.

        Users who chose for themselves would not have taken just anything, so the surest gain is
        what they would choose and like. Propensities and ignored rows show a recommender at work.
        So does an even draw from a shortlist: people's own choices have a long tail.
        """
        if self.config.recommended != "auto":
            return self.config.recommended == "yes"
        shortlisted = self.gap is not None and self.gap < _SHORTLIST_GAP
        return shortlisted or train.propensity is not None or not train.positive.all()

    @torch.no_grad()
    def _learn_to_lean(self, train: Trajectories, seed: int) -> None:
        histories, n_items, embeddings = (
            train.histories,
            self.domain.n_items,
            self.trunk.items.all(),
        )
        self.directions.copy_(F.normalize(embeddings - embeddings.mean(0)))
        most = int(min(_MOST_EVENTS, _MOST_CELLS / n_items))
        sample = HeldOut(train, np.arange(len(train))).sample(most, seed).events[: 2 * most]
        found = [
            (at, *self._surprises(states, histories.item[at]))
            for at, states in self._blocks(histories, sample)
        ]
        events, *features = map(np.concatenate, zip(*found, strict=True))
        order, feedback = np.argsort(events), train.feedback.tamed(histories.feedback)
        logged = (
            part[sample] for part in (histories.item, histories.starts, feedback, train.terminated)
        )
        picks = Picks(*logged, *(part[order] for part in features))
        effects = lasting_effects(picks, n_items, self.config.gamma)
        by_item = effects.item + self.directions.cpu().numpy() @ effects.direction
        self.by_item.copy_(torch.from_numpy(by_item))
        self.by_sameness.copy_(torch.from_numpy(effects.sameness))
        later = by_item[picks.item] + picks.sameness @ effects.sameness
        spread = max(picks.appeal.std(), 0.15 * later.std())
        self.lean.fill_(self.config.lean / spread if spread > 1e-6 else 0)

    def _blocks(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, States]]:
        for at, states in self.states_along(histories, events):
            for batch in batches(len(at), 4 * self.domain.n_items):
                yield at[batch], states[batch]

    def _surprises(self, states: States, items: np.ndarray) -> tuple[np.ndarray, ...]:
        """The state, and how each logged item differs from the logger's usual pick there."""
        item = torch.from_numpy(items).long().to(self.device)
        chances, expected = (
            self.behaviour(states).over().softmax(1),
            self._expected_feedback(states),
        )
        appeal = expected.gather(1, item[:, None]) - (chances * expected).sum(1, keepdim=True)
        direction = self.directions[item] - chances @ self.directions
        sameness = (self._lately(states) * direction[:, None]).sum(2)
        return tuple(part.cpu().numpy() for part in (states.hidden, appeal, sameness, direction))

    def _expected_feedback(self, states: States) -> Tensor:
        least, most = self.levels
        return self.feedback.over(states).sigmoid_().mul_(most - least).add_(least)

    def _lately(self, states: States) -> Tensor:
        """(N, decays, dim): fading means of the directions of this episode's items."""
        lag = torch.arange(self.config.memory, device=self.device)
        fading = ((1 - decay) * decay**lag * states.traits[:, 1] for decay in _SAMENESS_DECAYS)
        bags = (
            F.embedding_bag(states.recent, self.directions, mode="sum", per_sample_weights=w)
            for w in fading
        )
        return torch.stack(list(bags), 1)

    def _discourage_repeats(self, states: States, logits: Tensor) -> None:
        """A greedy policy would repeat its favourite, into states that no log covers. So each
        repeat within the episode costs, unless the logger repeats that item freely too."""
        usual = self.config.memory * logits.softmax(1).gather(1, states.recent)
        logits.scatter_add_(1, states.recent, -_REPEAT_PENALTY * states.traits[:, 1] / (1 + usual))
