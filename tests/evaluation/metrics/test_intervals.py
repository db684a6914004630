import numpy as np

from longplay.evaluation.metrics.intervals import Resampler, over_seeds


def width(draws):
    return draws.estimate().high - draws.estimate().low


def test_intervals_hold_the_truth_although_a_users_events_are_alike():
    rng, users = np.random.default_rng(0), np.repeat(np.arange(80), 20)
    resampler, held = Resampler(users), 0
    for _ in range(300):
        found = resampler.ratio(
            users, rng.normal(size=80)[users] + rng.normal(size=1600)
        ).estimate()
        held += found.low <= 0 <= found.high
    assert 0.9 < held / 300 < 0.99


def test_pairing_cancels_what_users_share_and_seeds_add_their_spread():
    users = np.arange(200)
    values, resampler = np.random.default_rng(0).normal(size=200), Resampler(users)
    runs = [resampler.ratio(users, values + shift) for shift in (0, 0.5, 1)]
    assert width(runs[1] - runs[0]) < 1e-4 < width(runs[0])
    assert width(over_seeds(runs)) > 5 * width(runs[0])
    assert abs(over_seeds(runs).value - runs[1].value) < 1e-9


def test_no_hits_is_not_certainty():
    users = np.arange(100)
    assert Resampler(users).ratio(users, np.zeros(100), bounds=(0, 1)).estimate().high == 0.03
