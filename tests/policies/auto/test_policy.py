from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import longplay
from longplay.mdp.histories import Histories
from longplay.mdp.logged_scores import scores_along

QUICK = {"steps": 150, "batch_size": 256, "dim": 16, "hidden": 32, "repeats": "allowed"}


def sessions(item, feedback, column="click"):
    """A log from (users, steps) arrays. Where the feedback is NaN, the user has left."""
    user, step = np.indices(item.shape).reshape(2, -1)
    columns = {"user": user, "item": item.ravel(), column: feedback.ravel().astype(float)}
    frame = pl.DataFrame(columns | {"time": 10**9 + 10**4 * user + 30 * step})
    return frame.filter(pl.col(column).is_not_nan())


def best(model, items, clicks, k=1):
    history = {"item": items, "click": clicks}
    return [int(item) for item in model.recommend(history=history, k=k)["item"]]


@pytest.fixture(scope="module")
def tastes():
    """Each user clicks on one of four kinds of item. The logger knows which, and mostly shows it."""
    rng = np.random.default_rng(0)
    taste = rng.integers(4, size=(400, 1))
    kind = np.where(rng.random((400, 20)) < 0.6, taste, rng.integers(4, size=(400, 20)))
    clicked = rng.random(kind.shape) < np.where(kind == taste, 0.7, 0.05)
    return longplay.train(
        sessions(kind + 4 * rng.integers(3, size=kind.shape), clicked), settings=QUICK
    )


@pytest.mark.parametrize("kind", range(4))
def test_a_click_brings_more_of_the_kind_and_misses_bring_another(tastes, kind):
    assert {item % 4 for item in best(tastes, [kind, kind], [1, 1], 3)} == {kind}
    # In the log, an item that is shown again and again is one that the user likes.
    assert kind not in {item % 4 for item in best(tastes, [kind] * 6, [0] * 6, 3)}


def test_it_finds_a_new_users_taste_within_a_few_misses(tastes):
    for taste in range(4):
        items = [(taste + 1) % 4]
        for _ in range(9):
            items += best(tastes, items, [int(item % 4 == taste) for item in items])
        assert items[-1] % 4 == taste


def test_the_reward_now_is_the_chance_of_a_click(tastes):
    explained = tastes.explain(
        history={"item": [1] * 4 + [2] * 4, "click": [1, 1, 0, 1, 0, 0, 0, 0]}
    )
    assert explained.now == pytest.approx(0.7, abs=0.12)


def test_new_items_need_no_training_and_change_no_other_score(tastes):
    grown = longplay.train(
        None, from_=tastes, items=pl.DataFrame({"item": ["new"], "title": ["New"]})
    )
    before, after = (each.recommend("3", k=13).sort("item") for each in (tastes, grown))
    assert after["item"][-1] == "new"
    assert after["score"][:-1].to_numpy() == pytest.approx(before["score"].to_numpy(), abs=1e-3)


def test_looking_ahead_gives_up_clicks_that_drive_users_away():
    """Odd items get more clicks, but each one raises the chance of leaving for some steps after."""
    rng = np.random.default_rng(0)
    item = rng.integers(10, size=(1500, 40))
    clicked = (rng.random(item.shape) < 0.4 + 0.15 * (item % 2)).astype(float)
    weariness = sum(0.7**lag * np.pad(item % 2, ((0, 0), (lag, 0)))[:, :40] for lag in range(8))
    left = np.cumsum(rng.random(item.shape) < 0.01 + 0.03 * weariness**2, 1) > 0
    clicked[:, 1:][left[:, :-1]] = np.nan
    ahead, myopic = (
        longplay.train(sessions(item, clicked), settings=QUICK | more)
        for more in ({}, {"gamma": 0})
    )
    assert [each % 2 for each in best(ahead, [0], [1], 4)] == [0] * 4
    assert [each % 2 for each in best(myopic, [0], [1], 4)] == [1] * 4
    copied = replace(ahead, policy=ahead.policy.myopic())
    assert copied.recommend("0").equals(myopic.recommend("0"))
    assert ahead.explain(history={"item": [0], "click": [1]}, item="1").later < -0.15


def test_it_keeps_to_a_logger_that_never_shows_anything_else(chains):
    model = longplay.train(chains, settings=QUICK | {"recommended": "yes", "repeats": "never"})
    history = {"item": ["i2", "i3", "i4", "i5"], "rating": [5, 2, 5, 2]}
    assert model.policy.plans and model.recommend(history=history, k=1)["item"][0] == "i6"


def test_own_choices_get_no_planner(chains):
    for settings in ({"recommended": "no"}, {"recommended": "yes", "lean": 0}):
        assert not longplay.train(chains, settings=settings | {"steps": 2}).policy.plans


def test_every_way_to_score_agrees_on_slates_own_choices_and_context(shop_log, tmp_path):
    model = longplay.train(shop_log, settings={"steps": 30}, out=tmp_path / "model.longplay")
    policy, n_items = longplay.load(tmp_path / "model.longplay").policy, model.card.n_items
    histories = replace(model.stored(model.domain.user_ids[:5]), contexts=None)
    events = np.arange(len(histories.item))
    expected = model.policy.scores(model.policy.start(histories.before(events)))
    for at, scores in scores_along(policy, histories, events, n_items):
        assert scores == pytest.approx(expected[at], abs=2e-3)

    items, feedback = np.arange(13), np.arange(13, dtype=np.float32) % 2
    state = policy.start(Histories.of([[]]))
    for row in range(13):
        state = policy.observe(state, items[[row]], feedback[[row]])
    whole = policy.start(replace(Histories.of([items]), feedback=feedback))
    assert policy.scores(state) == pytest.approx(policy.scores(whole), abs=2e-3)
    assert policy.scores_at(state, items[None]) == pytest.approx(
        policy.scores(whole)[:, :13], abs=2e-3
    )


@pytest.mark.parametrize("setting", ["anchor", "auto.variety"])
def test_a_setting_that_is_gone_names_the_upgrade_step(chains, setting):
    with pytest.raises(longplay.LongplayError, match=r"is gone\. Leave it out"):
        longplay.train(chains, settings={setting: 1})


def test_it_leaves_a_liked_kind_before_the_user_is_sated():
    """Users like two of four kinds, but not one that made up the last two picks."""
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=(1200, 24))
    liked = (kind[..., None] == rng.random((1200, 4)).argsort()[:, None, :2]).any(2)
    sated = (kind == np.roll(kind, 1, 1)) & (kind == np.roll(kind, 2, 1))
    clicked = rng.random(kind.shape) < np.where(liked & ~sated, 0.8, 0.05)
    log = sessions(kind + 4 * rng.integers(5, size=kind.shape), clicked)
    model = longplay.train(log, settings=QUICK | {"user_dim": 4})
    assert best(model, [2, 3, 0, 1, 4, 5, 8, 12], [0, 0, 1, 1, 1, 1, 1, 1])[0] % 4 == 1
    assert best(model, [2, 3, 1, 0, 5, 4, 9, 13], [0, 0, 1, 1, 1, 1, 1, 1])[0] % 4 == 0
