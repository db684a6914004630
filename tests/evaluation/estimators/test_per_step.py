from functools import partial

import numpy as np
import polars as pl
import pytest

import longplay
from longplay.evaluation.estimators.names import ESTIMATORS
from longplay.evaluation.estimators.per_step import WeightedSteps
from longplay.evaluation.estimators.support import Support, guarded, supported_estimates
from longplay.evaluation.metrics.intervals import Draws, Resampler
from longplay.twin.twin import Twin


def bandit_formulas(reward, action, propensity, policy, model):
    """Saito et al. (2021), over whole (rows, items) tables of the policy and of the reward model."""
    rows = np.arange(len(reward))
    weight, direct = policy[rows, action] / propensity, (policy * model).sum(1)
    return {
        "ips": (weight * reward).mean(),
        "snips": (weight * reward).sum() / weight.sum(),
        "dm": direct.mean(),
        "dr": (direct + weight * (reward - model[rows, action])).mean(),
    }


@pytest.mark.parametrize("position", [None, 1, 2, 3])
def test_open_bandit_over_all_rows_and_per_position(real, position):
    log, other = (pl.read_csv(real(f"open-bandit/{name}-men.csv")) for name in ("bts", "random"))
    if position:
        log, other = log.filter(position=position), other.filter(position=position)
    reward, action, propensity = (
        log[name].to_numpy() for name in ("click", "item_id", "propensity_score")
    )
    rows = np.arange(len(log))
    policy = np.full((len(log), 34), 1 / 34)
    model = np.random.default_rng(0).random((len(log), 34)) / 50
    expected = bandit_formulas(reward, action, propensity, policy, model)
    steps = WeightedSteps(rows, reward, 1 / 34 / propensity, model[rows, action], model.mean(1))
    assert {
        name: ESTIMATORS[name].method(steps, Resampler(rows)).value for name in expected
    } == pytest.approx(expected)
    found = longplay.evaluate(longplay.train(other, "random"), log, metrics="ips,snips").metrics
    assert [found["ips"].value, found["snips"].value] == pytest.approx(
        [expected["ips"], expected["snips"]], rel=1e-5
    )


def bandit_log(seed, chances, size=3000):
    """Item n is clicked with a chance of n / 10. Each row is an episode."""
    rng = np.random.default_rng(seed)
    item = rng.choice(len(chances), size, p=chances)
    columns = {
        "item": item,
        "click": rng.random(size) < item / 10,
        "propensity": np.array(chances)[item],
    }
    return pl.DataFrame(columns | {"time": seed * size + np.arange(size)})


@pytest.fixture(scope="module")
def best():
    model = longplay.train(bandit_log(0, [1 / 6] * 6), "popular")
    assert model.recommend("new", k=1)["item"][0] == "5"
    return model


def test_intervals_hold_the_true_click_rate(best):
    found = [
        longplay.evaluate(best, bandit_log(seed, [1 / 6] * 6, 300), metrics="snips").metrics[
            "snips"
        ]
        for seed in range(20, 80)
    ]
    assert np.mean([each.low <= 0.5 <= each.high for each in found]) >= 0.9
    assert max(each.high - each.low for each in found) < 0.45


def test_all_four_agree_and_exploration_is_counted(best, monkeypatch):
    monkeypatch.setattr(Twin, "fit", partial(Twin.fit, settings={"simulator_steps": 200}))
    log = bandit_log(1, [0.3, 0.2, 0.2, 0.1, 0.1, 0.1])
    drawn = np.average(np.arange(5, -1, -1) / 10, weights=1 / np.arange(1, 7))
    for explore, truth in ((0, 0.5), (1, drawn)):
        result = longplay.evaluate(best, log, explore=explore)
        assert [
            result.metrics[name].value for name in ("ips", "snips", "dm", "dr")
        ] == pytest.approx([truth] * 4, abs=0.09)
        assert not result.support.estimated_propensities


def test_missing_propensities_are_estimated(best):
    log = bandit_log(1, [1 / 6] * 6).with_columns(propensity=None, session=pl.col("time"))
    result = longplay.evaluate(best, log, metrics="snips")
    assert result.support.estimated_propensities
    assert result.metrics["snips"].value == pytest.approx(0.5, abs=0.09)


def test_the_luck_of_few_matches_cancels_only_between_the_same_picks():
    unit, feedback = np.arange(40), np.arange(40) // 20

    def widened(first):
        steps = WeightedSteps(unit, feedback, 4.0 * (unit % 4 == first))
        support = Support(
            effective_sample_size=10, unsupported_share=0, estimated_propensities=False
        )
        return guarded({"ips": Draws(0.5, np.full(1000, 0.5))}, steps, support, 0)["ips"]

    assert (widened(0) - widened(0)).replicates.std() == 0
    assert (widened(0) - widened(1)).replicates.std() == pytest.approx(0.1 * 2**0.5, rel=0.1)


@pytest.mark.parametrize(("value", "kept"), [(4.5, True), (18, False), (0.5, False)])
def test_an_estimate_outside_the_feedbacks_range_is_withheld(value, kept):
    steps = WeightedSteps(np.arange(40), 1 + np.arange(40) % 5, np.ones(40))
    support = Support(effective_sample_size=40, unsupported_share=0, estimated_propensities=False)
    draws = Draws(value, value + np.linspace(-2, 2, 200))
    found = guarded({"ips": draws}, steps, support, 0)["ips"].estimate()
    assert (found.value, found.high) == ((4.5, 5) if kept else (None, None))


def test_the_direct_methods_interval_takes_in_its_models_error():
    """The model says 0.4 of picks that are clicked half of the time."""
    unit, modelled = np.arange(4000), np.full(4000, 0.4)
    steps = WeightedSteps(unit, unit % 2, np.ones(4000), modelled, modelled)
    found = supported_estimates(steps, None, True, Resampler(unit))[0]["dm"].estimate()
    assert found.value == pytest.approx(0.4) and 0.5 < found.high < 0.65


def test_an_estimate_that_the_log_cannot_carry_is_withheld(best):
    result = longplay.evaluate(best, bandit_log(1, [0.5, 0.5, 0, 0, 0, 0]), metrics="snips")
    assert (
        result.metrics["snips"].value is None
        and "would not have made 100%" in result.metrics["snips"].reason
    )
    assert (
        "Too few"
        in longplay.evaluate(best, bandit_log(400, [1 / 6] * 6, 12), metrics="ips")
        .metrics["ips"]
        .reason
    )
