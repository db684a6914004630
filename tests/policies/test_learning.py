"""Each model learns what it is meant to."""

import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError

SMALL = {"batch_size": 256, "dim": 16, "hidden": 32, "memory": 4}


def first_pick(model, *items, feedback=0):
    return model.recommend(history=pl.DataFrame({"item": items, "feedback": feedback}), k=1)[
        "item"
    ][0]


@pytest.mark.parametrize("encoder", ["session", "window", "drr", "attention", "gru"])
def test_bc_learns_an_order_and_serves_it_to_an_unknown_user(chains, encoder):
    settings = SMALL | {"steps": 250, "encoder": encoder, "learning_rate": 0.01, "dropout": 0}
    model = longplay.train(chains, "bc", settings=settings)
    hits = [
        first_pick(model, f"i{n}", f"i{n + 1}", feedback=[2, 5] if n % 2 else [5, 2]) == f"i{n + 2}"
        for n in range(30)
    ]
    assert np.mean(hits) > 0.8


@pytest.fixture(scope="module")
def trap():
    """Under a random logger, `bait` pays 1 and ends the episode; `plain` pays 0.5 and does not."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(1500):
        while not rows or rows[-1][0] != episode or rows[-1][1] != "bait":
            item = rng.choice(["bait", "plain", "dud"])
            rows.append((episode, item, {"bait": 1.0, "plain": 0.5, "dud": 0.0}[item]))
    return pl.DataFrame(rows, ["session", "item", "reward"], orient="row")


@pytest.mark.parametrize("name", ["cql", "sac", "iql", "bcq"])
@pytest.mark.parametrize(("gamma", "expected"), [(0, "bait"), (0.9, "plain")])
def test_value_models_give_up_a_reward_now_for_more_later(trap, name, gamma, expected):
    settings = SMALL | {"gamma": gamma, "steps": 300, "repeats": "allowed"}
    assert first_pick(longplay.train(trap, name, settings=settings), "dud") == expected


def test_a_truncated_episode_keeps_its_future():
    frame = pl.DataFrame({"user": np.arange(600) // 3, "item": "only"})  # `user` episodes, reward 1
    settings = SMALL | {"gamma": 0.5, "steps": 400, "repeats": "allowed"}
    for log, value in ((frame, 2.0), (frame.with_columns(session="user"), 1.75)):
        model = longplay.train(log, "cql", settings=settings)
        assert model.recommend("new")["score"][0] == pytest.approx(value, abs=0.1)


def test_popular_and_recent_leave_out_unclicked_rows():
    frame = pl.DataFrame(
        {"user": list("aaaabc"), "item": list("yxzzyz"), "click": [1, 1, 0, 0, 1, 0]}
    )
    lists = {
        name: longplay.train(frame, name, settings={"repeats": "allowed"})
        .recommend("a")["item"]
        .to_list()
        for name in ("popular", "recent")
    }
    assert lists == {"popular": list("yxz"), "recent": list("xyz")}


def test_a_budget_ends_training(chains):
    fit = longplay.train(chains, "cql", settings={"steps": 10**7}, budget=0.5).card.fit
    assert 0 < fit.curve[-1].step < 10**5


def test_a_loss_that_turns_nan_is_an_error_and_overwrites_nothing(chains, write):
    out = write("a good model", "model.longplay")
    with pytest.raises(LongplayError, match=r"NaN.*learning_rate"):
        longplay.train(chains, "cql", settings={"learning_rate": 1e20, "steps": 30}, out=out)
    assert out.read_text() == "a good model"
