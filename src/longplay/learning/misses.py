"""Value models to which a miss, a pick that was ignored, can only count against its item."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.learning.trunk import States
from longplay.learning.values import ValueConfig, ValueLearner
from longplay.mdp.policy import Domain
from longplay.mdp.trajectories import Trajectories
from longplay.storage.model_file import Arrays


class MissAverse(ValueLearner):
    """Its network is not told which items were missed, and `less_misses` marks those down.

    In a log, being shown an item tells what the logging policy knew of the user, so even a miss
    foretells a taste for it. A network that learned that would repeat its own misses. For the
    same reason, what a miss costs is not learned.
    """

    miss_cost: Tensor  # in nats. At 0, the network reads every event.

    def __init__(self, config: ValueConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.register_buffer("miss_cost", torch.zeros(1))

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        columns = super().prepare(train)
        self._set_cost(miss_cost(train) if self.domain.rules.recommended else 0)
        return columns

    def load_arrays(self, arrays: Arrays) -> None:
        super().load_arrays(arrays)
        self._set_cost(self.miss_cost.item())

    def less_misses(self, logits: Tensor, states: States) -> Tensor:
        """In place, take off the cost of each miss, times the cosine of its item and the scored one.

        Only the episode's misses since the user last took something count. Good picks are often
        missed too, and a sum over all of them would drive the lists away from what is taken.
        """
        if not self.trunk.hides_misses:
            return logits
        items, costs = self.trunk.items, states.traits[:, 3:] * self.miss_cost
        missed = torch.bmm(costs, F.normalize(items(states.recent), dim=2))  # (N, 1, dim)
        # (items, dim), or (N, M, dim)
        scored = items.all() if states.among is None else items(states.among)
        return logits.sub_((missed @ scored.mT)[:, 0] / scored.norm(dim=-1).clamp(min=1e-12))

    def _set_cost(self, cost: float) -> None:
        self.miss_cost.fill_(cost)
        self.trunk.hides_misses = cost > 0


def miss_cost(train: Trajectories) -> float:
    """-log P(miss), or 0 if no recommendation was ignored.

    By Bayes' rule, one miss takes that from the log odds that an item suits the user, if one that
    suits is taken as often as the log's picks are, and any other never is. Beside ignored picks a
    poor rating is a miss too, since a network sees the same reward for both.
    """
    feedback = train.histories.feedback[train.credited]
    if not train.feedback.ignored(feedback).any():
        return 0
    return -math.log((train.feedback.reward(feedback) <= 0).mean())
