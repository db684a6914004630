import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from longplay.mdp.feedback import Feedback


def described(values, column="rating", **given):
    return Feedback.describe(np.array(values, np.float32), column, **given)


def liked(values, column="rating", **given):
    levels = np.unique(np.array(values, np.float32))
    return levels[described(values, column, **given).liked(levels)].tolist()


@pytest.mark.parametrize(
    ("rungs", "ends", "first_liked"),
    [
        (range(1, 6), (0, 5), 4),
        (range(2, 6), (0, 5), 4),
        (np.arange(0.5, 5.5, 0.5), (0, 5), 4),
        (range(1, 3), (0, 2), 2),
        (range(1, 4), (0, 3), 3),
        (range(1, 5), (0, 4), 3),
        (range(1, 8), (0, 7), 5),
        (range(11), (0, 10), 8),
        (range(5, 11), (0, 10), 8),
        (range(1, 21), (0, 20), 15),
        (range(101), (0, 100), 71),
        (range(3, 99), (0, 100), 71),
        (range(80, 101), (79, 100), 94),
        (range(-2, 3), (-3, 2), 1),
        (range(-1, 3), (-3, 2), 1),
        (range(-5, 0), (-6, -1), -2),
        (np.arange(-9.875, 9.9, 1 / 16), (-10, 10), 4.0625),
    ],
)
def test_the_scale_is_the_logs_own(rungs, ends, first_liked):
    values = np.tile(rungs, 40)
    feedback = described(values)
    assert (feedback.kind, feedback.foot, feedback.scale) == ("rating", *ends)
    assert liked(values) == [rung for rung in rungs if rung >= first_liked]
    rewards = feedback.reward(np.array(rungs, np.float32))
    assert [rung for rung, reward in zip(rungs, rewards, strict=True) if reward > 1e-5] == liked(
        values
    )


def test_a_few_ratings_may_have_missed_the_top_but_the_best_of_them_is_liked():
    assert described([2, 3, 4, 4]).scale == 5
    assert described([1, 2, 3]).scale == 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2, 3, 10, 20], [10, 20]),
        ([1] * 99 + [2], [2]),
        ([1] + [5] * 99, [5]),
        ([0] * 9 + [2], [2]),
        ([0] * 9 + [2, 3, 50], [2, 3, 50]),
        ([-3, -2, -2], [-2]),
        ([-1, 0, 0], [0]),
        ([0, 0], []),
    ],
)
def test_amounts_are_liked_above_their_median(values, expected):
    assert liked(values, "plays") == expected


def test_votes_with_a_long_tail_are_amounts_though_called_a_score():
    votes = np.exp(np.random.default_rng(0).normal(2, 2, 500)).round()
    assert described(votes, "score").kind == "amount"


def test_a_given_threshold_holds_but_an_ignored_row_is_never_liked():
    assert liked([0, 1, 2, 3], threshold=0) == [0, 1, 2, 3]
    assert liked([0, 1, 2, 3], "plays", threshold=0) == [1, 2, 3]
    assert liked([0, 1, 2, 3], threshold=0, zero_is_ignored=True) == [1, 2, 3]


LEVELS = st.integers(-12, 12) | st.integers(-1000, 1000) | st.integers(-(10**9), 10**9)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    st.dictionaries(LEVELS, st.integers(1, 300), min_size=2, max_size=12),
    st.sampled_from([1, 0.5, 0.1, 1e-4]),
    st.sampled_from(["rating", "score", "feedback", "plays", "click", "event", "goal"]),
    st.booleans(),
)
def test_the_best_of_any_varied_feedback_is_liked(counts, unit, column, zero_is_ignored):
    values = (np.repeat(list(counts), list(counts.values())) * unit).astype(np.float32)
    assume(np.ptp(values) > 0)
    feedback = Feedback.describe(values, column, zero_is_ignored=zero_is_ignored)
    assert feedback.liked(values)[values.argmax()]
    rewards = feedback.reward(np.sort(values))
    assert np.isfinite(rewards).all() and (np.diff(rewards) >= 0).all()
