import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env

import longplay
from longplay.evaluation.online import OnlineTest
from longplay.testing import _world_problems
from longplay.worlds.generated.config import LASTING, RandomConfig, draw_config
from longplay.worlds.generated.world import RandomWorld
from longplay.worlds.names import open_world

SMALL = {"users": 200, "items": 80, "cap": 20, "leaving": 0, "rate": 0.3}


def small(**changes):
    return RandomWorld(RandomConfig(**SMALL | changes))


def sessions(world, size=2000):
    rows = np.arange(size)
    return world.visit(rows % world.n_users, rows + 1), rows


def outlook(world, first_items):
    """The feedback expected of items 70 to 79, and who leaves during them, after `first_items`."""
    visits, rows = sessions(world, 300)
    for item in first_items:
        world.step(visits, rows, np.full(len(rows), item))
    before = visits.expected.copy()
    left = [world.step(visits, rows, np.full(len(rows), item))[1] for item in range(70, 80)]
    return np.column_stack([visits.expected - before, *left])


def test_the_draws_cover_every_mechanism_and_some_worlds_have_no_lasting_effect():
    configs = [draw_config(seed) for seed in range(100)]
    assert configs[7] == draw_config(7) != configs[8]
    assert 25 <= sum(not config.lasting for config in configs) <= 33
    assert {name for config in configs for name in config.lasting} == {*LASTING, "wear"}
    assert {config.feedback for config in configs} == {"click", "rating", "watch", "autoplay"}
    for name in ("browsing", "drift", "mood", "returning", "explores", "cascade", "knows_taste"):
        assert {bool(getattr(config, name)) for config in configs} == {False, True}, name
    assert 0.01 <= min(config.rate for config in configs) < 0.015


@pytest.mark.parametrize("effect", [None, *LASTING])
def test_earlier_picks_matter_only_with_a_lasting_effect(effect):
    changes = {"leaving": 0.05, "drift": 0.05, "mood": 0.3, "budget": 14}
    world = small(**changes | ({effect: 0.5} if effect else {}))
    unmoved = np.allclose(outlook(world, range(5)), outlook(world, range(5, 10)))
    assert unmoved == (effect is None) != world.has_lasting_effect
    assert ("Lasting effects: none." in world.description) == unmoved


@pytest.mark.parametrize(
    ("changes", "mean"),
    [
        ({"rate": 0.01}, 0.01),
        ({"rate": 0.1, "slate": 3, "position_bias": 1, "cascade": True}, 0.1),
        ({"feedback": "rating", "rate": 0.6}, 1 + 4 * 0.6),
    ],
)
def test_a_log_has_the_rate_that_was_asked_for(changes, mean):
    log = longplay.simulate(small(**changes), events=60_000)
    assert log["feedback"].mean() == pytest.approx(mean, rel=0.1)
    if "slate" in log:
        assert log.group_by("slate").agg(pl.col("feedback").sum())["feedback"].max() == 1


@pytest.mark.parametrize("feedback", ["click", "rating", "watch", "autoplay"])
def test_feedback_has_its_expected_mean(feedback):
    world = small(feedback=feedback)
    visits, rows = sessions(world, 4000)
    given = np.array([world.step(visits, rows, (rows + turn) % 80)[0] for turn in range(10)])
    assert given.sum() == pytest.approx(visits.expected.sum(), rel=0.05)
    assert (given.min() == 0) == (feedback in ("click", "watch"))
    assert (given.max() > 20 * given.mean()) == (feedback in ("watch", "autoplay"))


def test_a_repeat_earns_nothing_unless_items_wear():
    for wear, least, most in ((0, 0, 1e-6), (1, 0.3, 0.7)):
        world = small(wear=wear)
        visits, rows = sessions(world, 100)
        world.step(visits, rows, rows % 80)
        first = visits.expected.sum()
        world.step(visits, rows, rows % 80)
        assert least <= visits.expected.sum() / first - 1 < most


def test_propensities_are_the_chances_of_the_picks():
    world = small(sharpness=2, explores=0.2, users=1)
    items, chances = world.pick(*sessions(world, 40_000), "mixed")
    assert np.bincount(items)[items] / len(items) == pytest.approx(chances, abs=0.006)
    assert chances.max() > 10 * chances.min() >= 10 * 0.2 / 80


@pytest.mark.parametrize(
    "effect",
    [
        {"delayed_feedback": 1.5, "goodwill_memory": 4},
        {"delayed_leaving": 1.5, "leaving": 0.1, "goodwill_memory": 2},
        {"time_cost": 0.8, "budget": 7},
        {"monotony": 2.5, "leaving": 0.05, "tolerance": 0.3, "scatter": 0.1, "by_topic": 1},
        {},
    ],
)
def test_the_oracle_gains_by_planning_where_something_lasts(effect):
    test = OnlineTest(small(conflict=0.7, **effect), 1000)
    returns = {name: scores["return"].value for name, scores in test.references().items()}
    assert returns["oracle"] > returns["mixed"]
    if effect:
        assert returns["oracle"] > 1.05 * returns["greedy"]
    else:
        assert returns["oracle"] == returns["greedy"] > returns["mixed"] > returns["random"]


def test_only_returning_users_have_a_history():
    log = longplay.simulate(small(returning=0.5), events=20_000).cast({"user": int})
    visits = log.group_by("user").agg(pl.col("episode").n_unique())
    regulars, strangers = visits.filter(pl.col("user") < 200), visits.filter(pl.col("user") >= 200)
    assert sorted(regulars["user"]) == list(range(100)) and regulars["episode"].min() > 1
    assert len(strangers) > 400 and strangers["episode"].max() == 1


def test_a_policy_is_told_which_events_the_user_chose():
    world = small(browsing=2, slate=2)
    log = longplay.simulate(world, events=5000)
    episode = log.filter(episode=log["episode"][0])
    assert episode["recommended"].to_list()[:4] == [0, 0, 1, 1] and "propensity" not in log
    model, seen = longplay.train(log, "popular"), []
    start = model.policy.start
    model.policy.start = lambda histories: seen.append(histories) or start(histories)
    longplay.evaluate(model, world=world, episodes=200)
    (histories,) = seen
    ends = histories.offsets[1:]
    assert histories.own[ends - 1].all() and histories.starts[ends - 2].all()
    assert histories.own.sum() == (log["recommended"] == 0).sum() + 2 * 200


@pytest.mark.parametrize("seed", [3, 4, 11])
def test_a_drawn_world_keeps_the_protocol(seed):
    world = open_world(f"random:{seed}")
    assert list(_world_problems(world)) == []
    check_env(gymnasium.make("longplay/Random-v0", world=world).unwrapped, skip_render_check=True)


def test_a_file_changes_what_was_drawn(tmp_path):
    (file := tmp_path / "w.toml").write_text('base = "random"\npopulation = 3\nbrowsing = 0')
    assert open_world(file).config == draw_config(3).model_copy(update={"browsing": 0})
    file.write_text('base = "random"\nitems = 5')
    with pytest.raises(longplay.LongplayError, match="raise items"):
        open_world(file)
