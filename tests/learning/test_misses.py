import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch

import longplay
from longplay.datasets.splits import unsplit
from longplay.mdp.dataset import Dataset
from longplay.mdp.histories import Histories
from longplay.mdp.rules import RuleSettings
from longplay.policies.bcq import BCQ
from longplay.policies.cql import CQL
from longplay.policies.iql import IQL

CLICKS = {"click": [1, 0, 0, 0] * 10}
COST = -math.log(3 / 4)


def prepared(cls, columns=CLICKS, recommended="yes", **settings):
    """An untrained network of 40 items, all of whose weights are random."""
    log = longplay.read_log({"user": [0] * 40, "item": range(40), **columns})
    dataset = Dataset.of(unsplit(log), RuleSettings(recommended=recommended))
    torch.manual_seed(0)
    network = cls(cls.Config(dim=2, hidden=8, **settings), dataset.domain).eval()
    for weight in network.parameters():
        weight.data.normal_()
    network.prepare(dataset.training())
    return network


@pytest.mark.parametrize(
    ("columns", "recommended", "cost"),
    [
        (CLICKS, "yes", COST),
        (CLICKS | {"recommended": [1, 1, 0, 0] * 10}, "yes", math.log(2)),
        (CLICKS, "no", 0),
        ({"rating": [5, 1, 2, 3] * 10}, "yes", 0),
    ],
)
def test_a_miss_costs_its_surprise_among_recommendations(columns, recommended, cost):
    network = prepared(CQL, columns, recommended)
    assert network.miss_cost.item() == pytest.approx(cost)
    assert network.trunk.hides_misses == (cost > 0)


@pytest.mark.parametrize("encoder", ["session", "window", "drr", "gru"])
@pytest.mark.parametrize("cls", [CQL, IQL])
def test_which_item_was_missed_changes_only_the_cost(cls, encoder):
    network = prepared(cls, encoder=encoder)
    network.trunk.items.weight.data[:4] = torch.tensor([[2, 0], [0, 3], [3, 4], [-1, 0]])
    state = network.start(Histories.of([[0, 0], [1, 1]], feedback=0))
    scores = network.scores(state)
    cosines = np.array([1, 0, 0.6, -1]) - [0, 1, 0.8, 0]
    assert (scores[0] - scores[1])[:4] == pytest.approx(-2 * COST * cosines, abs=1e-3)
    among = np.array([[2, 0], [1, 3]])
    assert network.scores_at(state, among) == pytest.approx(
        np.take_along_axis(scores, among, 1), abs=1e-3
    )


def test_a_miss_costs_nothing_once_something_is_taken():
    network = prepared(CQL)
    state = network.start(Histories.of([[0], [1]], feedback=0))
    state = network.observe(state, np.array([2, 2]), np.ones(2, np.float32))
    assert np.allclose(*network.scores(state))


def test_a_taken_item_is_read_and_an_earlier_episodes_miss_is_not():
    network = prepared(CQL)
    taken, missed = (replace(Histories.of([[0], [1]], y), open=np.zeros(2, bool)) for y in (1, 0))
    assert not np.allclose(*network.scores(network.start(taken)))
    assert np.allclose(*network.scores(network.start(missed)))


def test_misses_take_an_item_below_the_threshold_of_bcq():
    network = prepared(BCQ)
    for weight in network.parameters():
        weight.data.zero_()
    network.trunk.items.weight.data[0] = 1e-3
    network.q.advantage.bias.data[0] = 9
    # 0.75 ** 4 is above the threshold of 0.3, and 0.75 ** 5 is below it.
    scores = network.scores(network.start(Histories.of([[0] * 4, [0] * 5], feedback=0)))
    assert (scores[0].argmax(), scores[1].argmin()) == (0, 0)


def test_a_saved_model_moves_on_from_a_miss_that_foretold_clicks_in_its_log(tmp_path):
    """The logger shows each user only their favourite, which they take half the time."""
    user = np.repeat(np.arange(200), 10)
    click = np.random.default_rng(0).integers(2, size=len(user))
    log = pl.DataFrame({"user": user, "item": user % 4, "click": click})
    longplay.train(log, "iql", settings={"steps": 40, "batch_size": 256}).save(tmp_path / "model")
    model = longplay.load(tmp_path / "model")
    for item in "0123":
        for answer in (0, 1):
            history = pl.DataFrame({"user": "new", "item": item, "click": [answer] * 10})
            assert (model.recommend(history=history, k=1)["item"][0] == item) == answer
