import itertools

import numpy as np
import torch

import longplay
from longplay.datasets.splits import unsplit
from longplay.learning.tokens import lanes
from longplay.learning.training.batches import Batcher
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.policies.bc import BC


def test_lanes_read_every_token_about_equally_often():
    offsets = np.array([0, 2, 40, 45, 100])
    counts = np.bincount(np.ravel(list(itertools.islice(lanes(offsets, 5, 4, seed=0), 500))))
    assert len(counts) == 100 and counts.max() - counts.min() <= 8


@torch.no_grad()
def test_training_sees_the_states_and_next_states_that_serving_would(chains):
    dataset = Dataset.of(unsplit(longplay.read_log(chains)), RuleSettings())
    train, policy = dataset.training(), BC.create(BC.Config(), dataset.domain, 0, "cpu")
    batcher = Batcher(policy.trunk, train, {}, width=6, sample=0, domain=dataset.domain)
    for positions in itertools.islice(lanes(batcher.tokens.offsets, 7, 6, seed=0), 8):
        batch = batcher(
            torch.from_numpy(positions)
        )  # by the last, each lane began at a user's start
    real = batch.weight > 0
    events, histories = batch.event[real].numpy(), train.histories
    assert 0 < len(events) < len(real)
    state = policy.start(histories.before(events))
    after = policy.observe(state, histories.item[events], histories.feedback[events])
    for served, rows in ((state, batch.now), (after, batch.next)):
        torch.testing.assert_close(
            batch.states.hidden[rows][real], served.states.hidden, atol=1e-4, rtol=0
        )
