import math

import pytest
import torch

import longplay
from longplay.datasets.splits import unsplit
from longplay.learning.tokens import lanes
from longplay.learning.training.batches import Batcher
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.policies.bcq import BCQ
from longplay.storage.migrations import migrate
from longplay.storage.model_file import nested, section

CHANCES, VALUES = [0.5, 0.3, 0.14, 0.06], [1.0, 2.0, 50.0, 60.0]  # the threshold is at 0.15


@pytest.fixture
def dataset():
    log = longplay.read_log(
        {"user": [0] * 4, "item": [0, 1, 2, 3], "time": range(10**9, 10**9 + 4)}
    )
    return Dataset.of(unsplit(log), RuleSettings())


@pytest.fixture
def bcq(dataset):
    """Its chances and values are the same in every state."""
    network = BCQ(BCQ.Config(), dataset.domain).eval()
    for weight in network.parameters():
        weight.data.zero_()
    network.behaviour.bias.data += torch.tensor(CHANCES).log()
    network.q.advantage.bias.data += torch.tensor(VALUES)
    return network


def scores(network, dataset):
    return network.scores(network.start(dataset.training().histories))[0]


def test_no_value_lifts_an_item_below_the_threshold_over_an_allowed_one(bcq, dataset):
    found = scores(bcq, dataset)
    assert found[:2].tolist() == [1, 2] and (-found).argsort().tolist() == [1, 0, 2, 3]


def test_the_backup_takes_the_best_allowed_item(bcq, dataset, monkeypatch):
    train, goals = dataset.training(), []
    batcher = Batcher(bcq.trunk, train, bcq.prepare(train), 1, 0, dataset.domain)
    monkeypatch.setattr(bcq, "backup", lambda batch, value: goals.append(value) or value)
    bcq.loss(batcher(torch.from_numpy(next(lanes(batcher.tokens.offsets, 4, 1, 0)))))
    assert goals[0].tolist() == [2, 2, 2]


def test_a_file_trained_with_a_penalty_keeps_its_scores(bcq, dataset):
    arrays = nested("policy", bcq.to_arrays())
    del arrays["policy.margin"]
    migrate({"model": "bcq"}, arrays, written=1)
    bcq.load_arrays(section("policy", arrays))
    penalised = [50 + 10 * math.log(0.14 / 0.15), 60 + 10 * math.log(0.06 / 0.15)]
    bcq.load_arrays(bcq.to_arrays())  # and so it does when it is saved again
    assert scores(bcq, dataset) == pytest.approx([1, 2, *penalised])
