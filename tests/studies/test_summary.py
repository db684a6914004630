import numpy as np
import pytest

from longplay.evaluation.metrics.intervals import Estimate
from longplay.studies.summary import over_runs

RATE = (0, 1)


def run(value, reach):
    return Estimate(value=value, low=value - reach, high=value + reach)


def test_seeds_that_agree_keep_their_own_error_and_only_more_logs_reduce_it():
    found = over_runs([run(0.5, 0.1)] * 4, 1, RATE)
    assert (found.low, found.high) == pytest.approx((0.4, 0.6))
    found = over_runs([run(0.5, 0.1)] * 4, 4, RATE)
    assert (found.low, found.high) == pytest.approx((0.45, 0.55))


def test_an_interval_of_a_rate_stays_within_0_and_1():
    rng = np.random.default_rng(0)
    for size in rng.integers(2, 5, 200):
        found = over_runs([run(value, 0.01) for value in rng.random(size)], 1, RATE)
        assert 0 <= found.low < found.value < found.high <= 1


def test_equal_runs_with_no_error_of_their_own_get_no_interval():
    found = over_runs([Estimate(value=0.1)] * 3, 1, RATE)
    assert found.value == pytest.approx(0.1) and found.low is found.high is None


def test_a_withheld_run_is_left_out():
    assert over_runs([Estimate(), run(0.5, 0.1)], 1, RATE) == run(0.5, 0.1)
    assert over_runs([Estimate(), Estimate()], 1, RATE) == Estimate()
