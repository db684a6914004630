"""The network that predicts what a user takes and likes next."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.learning.heads import ItemHead, QHead
from longplay.learning.network import NetworkState
from longplay.learning.supervised import Supervised
from longplay.learning.training.batches import Batch
from longplay.learning.trunk import States
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories


class Ranker(Supervised):
    """score = log P(logged) + log P(liked)"""

    levels: Tensor  # the least and the most reward

    def __init__(self, config: Any, domain: Domain) -> None:
        super().__init__(config, domain)
        self.behaviour = ItemHead(self.trunk)
        self.liking, self.feedback = QHead(self.trunk), QHead(self.trunk)
        self.graded = domain.rules.feedback.kind != "none"
        self.register_buffer("levels", torch.zeros(2))

    def item_scores(self, states: States) -> Tensor:
        scores = self.behaviour(states).over()
        return scores.sub_(F.softplus(self.liking.over(states).neg_())) if self.graded else scores

    @torch.no_grad()
    def value_parts(self, state: NetworkState, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward expected now. It knows of no effect on later ones."""
        logit = self.feedback(state.states, torch.tensor(items, device=self.device).long())
        now = torch.lerp(self.levels[0], self.levels[1], logit.sigmoid()).cpu().numpy()
        return now, np.zeros_like(now)

    def most_transitions(self, train: Trajectories) -> float:
        """Beside a planner it only has to know roughly what is recommended, which is soon learned."""
        usual = super().most_transitions(train)
        if not (self.config.lean and self.domain.rules.recommended):
            return usual
        return 2 * train.credited.sum() + usual * (1 - train.credited.mean())

    def targets(self, trajectories: Trajectories) -> np.ndarray:
        return trajectories.liked

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        values = train.rewards(self.config.reward)
        self.levels.copy_(torch.tensor([values.min(), values.max()]))
        # Feedback on what users chose for themselves says little of what they would be shown.
        telling = train.credited | train.liked[train.credited].all()
        return {"level": (values - values.min()) / (np.ptp(values) or 1), "telling": telling}

    def loss(self, batch: Batch) -> Tensor:
        counted = batch["liked"] if self.config.liked_only else None
        loss = batch.mean(batch.cross_entropy(self.behaviour), counted, debiased=False)
        telling = batch["telling"] if counted is None else batch["telling"] & counted
        for head, column in ((self.liking, "liked"), (self.feedback, "level")) * self.graded:
            logit, outcome = head(batch.before, batch.action), batch[column].float()
            errors = F.binary_cross_entropy_with_logits(logit, outcome, reduction="none")
            loss = loss + batch.mean(errors, telling)
        return loss
