from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest

import longplay
from longplay.evaluation.estimators.names import ESTIMATORS
from longplay.evaluation.evaluator import Evaluator
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.recommender import Recommender
from longplay.tasks import NEXT_ITEM
from longplay.twin.twin import Twin

ITEMS, STEPS = 12, 4


@dataclass
class Always:
    item: int

    def start(self, histories):
        return np.zeros(len(histories))

    def scores(self, state):
        return np.tile(np.arange(ITEMS) == self.item, (len(state), 1)).astype(np.float32)

    def observe(self, state, items, feedback):
        return state


def judge(chance, seed=0, size=12_000):
    """An evaluator of uniform picks, each clicked with `chance(item, row)`; and models of one item."""
    rng, row = np.random.default_rng(seed), np.arange(size)
    item = np.r_[np.arange(ITEMS), rng.integers(ITEMS, size=size - ITEMS)]
    columns = {
        "user": row // STEPS,
        "session": row // STEPS,
        "item": item,
        "time": 10**9 + 60 * row,
    }
    columns |= {"click": rng.random(size) < chance(item, row), "propensity": 1 / ITEMS}
    split = NEXT_ITEM.split(longplay.read_log(pl.DataFrame(columns)), "time", 0)
    dataset = Dataset.of(split, RuleSettings(repeats="allowed"))
    settings = {"simulator_steps": 60, "steps": 5, "user_dim": 2}
    twin = Twin.fit(dataset.domain, dataset.training(), FitOptions(), settings)
    recipe = NEXT_ITEM.recipes("random", {})[0]["random"]
    model = Recommender.fit(recipe, dataset, Origin.of(split), FitOptions())
    models = [replace(model, policy=Always(item)) for item in range(ITEMS)]
    return Evaluator(dataset, seed, twin=twin), models


@pytest.fixture(scope="module")
def of_equals():
    """Every estimate of twelve policies that each earn 0.3 a step, on two logs."""
    logs = [judge(lambda *_: 0.3, seed) for seed in range(2)]
    return [[each.off_policy(m, [*ESTIMATORS]).test for m in models] for each, models in logs]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_equal_policies_are_seldom_told_apart(of_equals, name):
    gaps = [(a[name] - b[name]).estimate() for log in of_equals for a, b in combinations(log, 2)]
    assert np.mean([not gap.low <= 0 <= gap.high for gap in gaps]) <= 0.1


def test_sdr_holds_their_true_return(of_equals):
    found = [scores["sdr"].estimate() for log in of_equals for scores in log]
    assert np.mean([each.low < 0.3 * STEPS < each.high for each in found]) >= 0.9
    assert np.mean([each.high - each.low for each in found]) < 0.8


def test_held_out_events_correct_what_the_twin_could_not_learn():
    """Item 0's chance rises from 0.3 to 0.9 once the training events are over."""
    evaluator, models = judge(lambda item, row: np.where((item == 0) & (row >= 8400), 0.9, 0.3))
    risen, other = (evaluator.off_policy(m, ["twin", "sdr"]).test for m in models[:2])
    assert risen["twin"].value < 0.5 * STEPS
    assert risen["sdr"].value == pytest.approx(0.9 * STEPS, rel=0.15)
    assert other["sdr"].value == pytest.approx(0.3 * STEPS, rel=0.25)


def test_a_twin_that_fails_on_held_out_episodes_is_set_aside():
    evaluator, models = judge(lambda _, row: np.where(row >= 8400, 0.9, 0.1))
    found = evaluator.off_policy(models[0], ["twin", "sdr"]).test
    assert "set aside" in found["twin"].reason
    assert found["sdr"].value == pytest.approx(0.9 * STEPS, rel=0.25)
