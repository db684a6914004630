import numpy as np
import polars as pl
import pytest

import longplay
from longplay.datasets.splits import Split
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings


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


@pytest.mark.parametrize(
    "feedback", [{"rating": [1, 3, 4, 5]}, {"click": [0, 1, 0, 1]}, {"plays": [1, 2, 3, 90]}, {}]
)
def test_auto_trains_on_the_reward_that_inspect_names(feedback):
    log = pl.DataFrame({"user": "a", "item": list("wxyz")} | feedback)
    named = (
        dataset(item=list("wxyz"), **feedback)
        .training()
        .rewards(longplay.inspect(log).rules.reward)
    )
    policy = longplay.train(log, settings={"steps": 1, "batch_size": 8, "lean": 0}).policy
    assert policy.ranker.levels.tolist() == [named.min(), named.max()]


@pytest.mark.parametrize(
    ("rungs", "others", "liked_from"),
    [
        (range(1, 8), [], 5),
        (range(1, 4), [], 3),
        (range(-2, 3), [], 1),
        (range(1, 6), [6], 4),
        (range(5, 11), [0] * 300, 8),
    ],
)
def test_both_tasks_read_a_file_on_its_own_scale(write, caplog, rungs, others, liked_from):
    ratings = [*others, *list(rungs) * 30]
    rows = (f"u{n % 9},i{n},{rating}\n" for n, rating in enumerate(ratings))
    file = write("user,item,rating\n" + "".join(rows))
    found = longplay.inspect(file).feedback
    assert (found.min, found.max, found.liked_from) == (rungs[0], rungs[-1], liked_from)
    assert ("log.csv, line 2" in caplog.text) == bool(others)
    assert longplay.train(file, "bias", task="ratings").scale.levels().tolist() == list(rungs)
    if others:
        assert longplay.inspect(file, weights={str(others[0]): others[0]}).events == len(ratings)
