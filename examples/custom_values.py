"""A value model of your own, with an encoder of its own: SARSA's target, on a mean of recent items.

longplay check custom_values:Sarsa
longplay compare LOG --models cql,mine=custom_values:Sarsa --seeds 3
"""

import torch
import torch.nn.functional as F

from longplay.learning.encoders import Encoder
from longplay.learning.heads import ItemHead, QHead
from longplay.learning.values import ValueLearner


class MeanOfLatest(Encoder):
    """It reads only a window, so it has nothing to carry."""

    def __init__(self, config):
        super().__init__(config)
        self.out = self.readout(2 * config.dim)

    def forward(self, inputs, carry):
        item, _, _ = inputs.latest(self.config.window)  # (length, rows, window, dim)
        return self.out(torch.cat([item.mean(2), inputs.user], 2)), carry


class Sarsa(ValueLearner):
    """Values a pick by what the logger would go on to do, and ranks by that and the log's support."""

    encoder = MeanOfLatest

    def __init__(self, config, domain):
        super().__init__(config, domain)
        self.q, self.behaviour = QHead(self.trunk), ItemHead(self.trunk)

    def critic(self):
        return self.q

    def item_scores(self, states):
        return self.q.over(states) + self.behaviour(states).over()

    def loss(self, batch):
        with torch.no_grad():
            logits = self.behaviour(batch.after).over(batch.candidates)
            chances = batch.candidates.corrected(logits).softmax(1)
            expected = (chances * self.target.over(batch.after, batch.candidates)).sum(1)
        goal = self.backup(batch, expected)
        td = F.huber_loss(self.q(batch.before, batch.action), goal, reduction="none")
        return batch.mean(td, batch.acted) + batch.mean(batch.cross_entropy(self.behaviour))
