import numpy as np
import polars as pl
import pytest

import longplay
from longplay.evaluation.evaluator import Evaluator
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.tasks import find_task

HOUR, DAY = 3600, 86_400


def evaluator_of(log):
    split = find_task("next-item").split(longplay.read_log(log), "time", 0)
    return Evaluator(Dataset.of(split, RuleSettings()), 0)


@pytest.fixture(scope="module")
def feed():
    """For 20 days, 30 users each come back every 6 hours for one item, and click every other."""
    turn, user = np.divmod(np.arange(30 * 80), 30)
    item = np.random.default_rng(0).integers(25, size=len(turn))
    time = 10**9 + turn * 6 * HOUR + user
    return pl.DataFrame({"user": user, "item": item, "click": turn % 2, "time": time})


def test_a_feed_with_no_sessions_is_judged_by_the_day(feed):
    facts = evaluator_of(feed).facts()
    assert facts.horizon == "per user in each active day"
    assert facts.logged_return.value == pytest.approx(2, abs=0.05)


def test_a_day_that_the_log_cuts_off_is_no_leaving(feed):
    horizon = evaluator_of(feed).horizon
    held = evaluator_of(feed).dataset.held_out(2).trajectories
    time = np.full(len(held), horizon.boundary + horizon.length // 2)
    cut = horizon.cut(held, time)
    assert not cut.terminated.any() and not cut.uncensored.any()


def test_with_no_times_the_horizon_is_in_steps(feed):
    facts = evaluator_of(feed.drop("time")).facts()
    assert facts.horizon == "over 20 recommendations"
    assert facts.logged_return.value == pytest.approx(10, abs=0.5)


def test_such_a_feed_gets_an_estimate_and_a_gain(feed, tmp_path):
    result = longplay.compare(feed, "random", out=tmp_path, refit=False)
    found = result.models["random"].metrics["sdr"]
    assert found.low < 2 < found.high and result.verdict.action == "collect"
    assert "in each active day" in (tmp_path / "report.html").read_text()
