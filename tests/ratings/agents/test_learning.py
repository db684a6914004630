import numpy as np
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env

import longplay
from longplay.ratings.environment import RatingsEnv
from longplay.ratings.state.features import F


def test_tags_help_where_ratings_depend_on_them(tagged, tmp_path):
    result = longplay.compare(
        tagged[0], "ddpg,bias,nmf", task="ratings", tags=tagged[1], stream=True, out=tmp_path
    )
    rmse = {name: model.metrics["rmse"].value for name, model in result.models.items()}
    assert rmse["ddpg"] < 0.9 * rmse["ddpg-tag-free"] and rmse["ddpg"] < 0.9 * rmse["bias"]
    assert result.tag_effects["ddpg"]["frozen"].high < 0 and result.verdict.pick == "ddpg"
    assert [result.models[name].protocols["stream"].updates for name in ("bias", "nmf")] == [
        True,
        False,
    ]
    assert "nmf (cannot update)" in (tmp_path / "report.html").read_text()


def test_with_and_without_tags_get_equal_updates_in_a_budget(tagged, tmp_path):
    settings = {"steps": 10**6}
    result = longplay.compare(
        tagged[0], "ddpg", task="ratings", tags=tagged[1], settings=settings, budget=1, out=tmp_path
    )
    with_tags, without = (model.curve[-1].step for model in result.models.values())
    assert with_tags == without and result.verdict.undertrained == ["ddpg", "ddpg-tag-free"]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ddpg", {"gamma": 0.5}),
        ("ddpg", {"preset": "paper", "steps": 3000}),
        ("dqn", {"steps": 400}),
        ("supervised", {}),
    ],
)
def test_each_agent_beats_the_biases(tagged, name, settings):
    log, tags = tagged
    models = [
        longplay.train(log[:7000], which, task="ratings", tags=tags, settings=given)
        for which, given in ((name, settings), ("bias", {}))
    ]
    agent, bias = (
        longplay.evaluate(model, log, stream=True).metrics["rmse"].value for model in models
    )
    assert agent < 0.8 * bias


def test_the_random_split_keeps_a_pair_together_and_is_not_causal(tagged, tmp_path):
    twice = pl.concat([tagged[0][:500]] * 2).with_row_index().drop("time").rename({"index": "time"})
    result = longplay.compare(twice, "bias", task="ratings", split="random", out=tmp_path)
    assert not result.protocol.causal and list(result.models["bias"].protocols) == ["frozen"]
    held = longplay.load(result.models["bias"].file).rating_log.events
    assert (np.unique(held.user * 10**4 + held.item, return_counts=True)[1] % 2 == 0).all()


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|spec)")
def test_the_environment(tagged):
    frame = pl.DataFrame({"user": "a", "item": list("xyz"), "rating": [1, 5, 3], "time": [1, 2, 3]})
    env = RatingsEnv(longplay.read_log(frame))
    state, _ = env.reset(seed=0)
    assert state[F.user_is_new] == 1 and state[F.last_rating_1] == 0
    state, reward, *_ = env.step(np.array([2.5]))
    assert reward == -1.5 and state[F.last_rating_1] == pytest.approx(-2 / np.std([1, 5, 3]))
    check_env(RatingsEnv(longplay.read_log(tagged[0][:300])))
