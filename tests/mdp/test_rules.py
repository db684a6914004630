import numpy as np
import polars as pl
import pytest

import longplay
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.tables.splits import Split


def dataset(n_train=None, settings=None, **columns):
    size = max(len(values) for values in columns.values())
    log = longplay.read_log(
        pl.DataFrame({"user": ["a"] * size, "item": range(size)} | columns, strict=False)
    )
    return Dataset.of(Split(log, "given", n_train or size), RuleSettings(**settings or {}))


def marked(mask):
    return np.flatnonzero(mask).tolist()


def test_twenty_idle_minutes_end_an_episode_and_the_logs_end_truncates():
    train = dataset(time=[0, 1199, 1300, 2500, 2600, 2700]).training()
    assert marked(train.histories.starts) == [0, 3]
    assert marked(train.terminated) == [2]


def test_a_split_truncates_the_episode_that_it_cuts():
    data = dataset(3, user=list("aabba"), session=list("sstts"), time=[0, 1, 9000, 9001, 9002])
    assert data.domain.rules.episode == "column"
    assert marked(data.training().terminated) == []


def test_scattered_events_get_user_episodes_which_never_terminate():
    data = dataset(user=list("aaabbb"), time=[day * 86_400 for day in range(6)])
    assert data.domain.rules.episode == "user"
    assert marked(data.training().histories.starts) == [0, 3]
    assert not data.training().terminated.any()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (None, [-1, -1, 0, 1, 2]),
        ("feedback", [1, 3, 3.5, 4, 5]),
        ("one", [1, 1, 1, 1, 1]),
        ("inverted", [1, 1, -0.1, -0.1, -0.1]),
        ("final-return", [0, -2, 0, 0, 3]),
        ("final-length", [0, 2, 0, 0, 3]),
    ],
)
def test_rewards(rule, expected):
    train = dataset(rating=[1, 3, 3.5, 4, 5], session=list("ssttt")).training()
    np.testing.assert_allclose(train.rewards(rule), expected)
    assert marked(train.liked) == [3, 4]


@pytest.mark.parametrize(
    ("ratings", "settings", "expected"),
    [
        ([4, 5], {}, [1, 2]),  # not stretched to the observed range
        ([0, 8, 10], {}, [-1, 1, 2]),
        ([60, 90], {}, [-1, 1.5]),
        ([4, 5], {"scale": 10}, [-1, -1]),
    ],
)
def test_rating_scales(ratings, settings, expected):
    assert dataset(settings=settings, rating=ratings).training().rewards().tolist() == expected


def test_an_unclicked_row_is_not_a_positive():
    train = dataset(click=[0, 1, 0]).training()
    assert marked(train.positive) == marked(train.liked) == [1]


def test_amounts_are_liked_above_the_training_median():
    data = dataset(6, plays=[1, 2, 3, 10, 20, 3000, 3.5])
    assert marked(data.domain.rules.feedback.liked(data.events.feedback)) == [3, 4, 5, 6]
    assert data.training().rewards().max() < 10  # the tail is tamed
    assert marked(dataset(settings={"liked": 2}, plays=[1, 2, 3]).training().liked) == [1, 2]


@pytest.mark.parametrize(
    ("columns", "rule"),
    [
        ({"item": list("wxyz")}, "never"),
        ({"item": list("xyxy"), "session": list("sstt")}, "not-in-episode"),
        ({"item": list("xxyy"), "session": list("sstt")}, "allowed"),
        (
            {"item": list("xxyy"), "session": list("sstt"), "propensity": [0.5] * 4},
            "not-in-episode",
        ),
    ],
)
def test_default_repeat_rule(columns, rule):
    assert dataset(**columns).domain.rules.repeats == rule
