"""What a GPU needs of an update, checked on PyTorch's `meta` device, whose tensors hold no values.

There, reading a value fails, as it does while a CUDA graph is captured. So does a stray CPU tensor.
"""

import pytest
import torch

import longplay
from longplay.datasets.splits import unsplit
from longplay.learning.tokens import lanes
from longplay.learning.training.batches import Batcher
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.policies.names import NEXT_ITEM_MODELS

NETWORKS = ["auto", "bc", "cql", "sac", "iql", "bcq", "gru4rec", "sasrec", "bert4rec"]


@pytest.fixture(scope="module")
def datasets():
    shop = longplay.open_world("shop")
    logs = {
        "plain": longplay.read_log(longplay.simulate("moody", events=600)),
        "slates": longplay.read_log(longplay.simulate(shop, events=600), users=shop.attributes),
    }
    return {kind: Dataset.of(unsplit(log), RuleSettings()) for kind, log in logs.items()}


@pytest.mark.parametrize(("kind", "sample"), [("plain", 0), ("slates", 16)])
@pytest.mark.parametrize(
    ("name", "settings"),
    [(name, {}) for name in NETWORKS] + [("cql", {"encoder": e}) for e in ("window", "drr")],
    ids=str,
)
def test_an_update_stays_on_its_device_and_reads_no_value(datasets, kind, sample, name, settings):
    cls, dataset = NEXT_ITEM_MODELS.find(name), datasets[kind]
    policy, train = cls.create(cls.Config(**settings), dataset.domain, 0, "cpu"), dataset.training()
    network = getattr(policy, "ranker", policy)
    network._regularise(train)
    network.train().to("meta")
    batcher = Batcher(network.trunk, train, network.prepare(train), 4, sample, dataset.domain)
    positions = torch.from_numpy(next(lanes(batcher.tokens.offsets, 3, 4, 0))).to("meta")
    network.loss(batcher(positions)).backward()
    assert network.trunk.items.weight.grad.is_meta
