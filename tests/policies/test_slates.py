"""What every model must do with slates, positions, own choices and context."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import longplay
from longplay.datasets.splits import unsplit
from longplay.mdp.dataset import Dataset
from longplay.mdp.logged_scores import scores_along
from longplay.mdp.rules import RuleSettings
from longplay.policies.names import NEXT_ITEM_MODELS

MODELS = [name for name in NEXT_ITEM_MODELS.classes if name != "content"]


def fit(log, name, steps):
    has_steps = getattr(NEXT_ITEM_MODELS.find(name), "budgeted", False)
    return longplay.train(log, name, settings={"steps": steps} if has_steps else {})


@pytest.mark.parametrize("name", MODELS)
def test_a_slates_scores_are_those_from_before_it(shop_log, name, tmp_path):
    fit(shop_log, name, 4).save(tmp_path / "m")
    model = longplay.load(tmp_path / "m")
    policy, histories = model.policy, model.stored(pl.Series(["3", "4"]))

    def along(histories):
        events, scores = np.arange(len(histories.item)), np.zeros((len(histories.item), 100))
        for at, part in scores_along(policy, histories, events, 100):
            scores[at] = part
        return scores

    scores, slate = along(histories), np.flatnonzero(histories.slate == 2)
    assert len(slate) == 5
    before = histories.before(np.arange(len(scores)))
    np.testing.assert_allclose(scores, policy.scores(policy.start(before)), atol=2e-3, rtol=1e-3)
    item, feedback = histories.item.copy(), histories.feedback.copy()
    item[slate], feedback[slate] = item[slate[::-1]], 5 - feedback[slate]
    changed = along(replace(histories, item=item, feedback=feedback))
    np.testing.assert_allclose(changed[slate], scores[slate[:1]].repeat(5, 0), atol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_candidates_are_ranked_as_in_the_whole_catalogue(shop_log, name):
    model, rng = fit(shop_log, name, 4), np.random.default_rng(0)
    lists = pl.DataFrame({"user": np.repeat([1, 2, 3], 8), "item": rng.permutation(100)[:24]})
    asked = {"k": 100, "history": shop_log.events.filter(pl.col("user").is_in(["1", "2", "3"]))}
    whole = model.recommend(**asked).join(lists.cast(pl.String), ["user", "item"], "semi")
    found = model.recommend(**asked, candidates=lists)
    assert 0 < len(found) == len(whole)
    found, whole = (frame.sort("user", "item") for frame in (found, whole))
    assert found["item"].equals(whole["item"])
    np.testing.assert_allclose(found["score"], whole["score"], atol=1e-3, rtol=1e-3)


def test_position_bias_is_told_from_the_items_worth(worse_on_top):
    found = longplay.inspect(worse_on_top).position_bias
    np.testing.assert_allclose(found, [1, 0.55, 0.33, 0.2, 0.12], atol=0.05)


@pytest.mark.parametrize("name", ["auto", "bc", "cql", "iql", "sasrec", "popular", "ease"])
def test_better_items_win_though_worse_ones_had_the_better_positions(worse_on_top, name):
    clicks = worse_on_top.group_by("item").agg(pl.col("click").sum()).top_k(5, by="click")
    assert clicks["item"].mean() < 7
    model = fit(longplay.read_log(worse_on_top), name, 150)
    history = pl.DataFrame({"user": ["new"], "item": [10]})
    assert model.recommend(history=history, k=5)["item"].cast(int).mean() > 12.5


def test_own_choices_are_steps_of_no_policy():
    rows = {"item": list("abcdef"), "click": [1, 0, 1, 1, 1, 1], "recommended": [0, 1, 1, 0, 1, 0]}
    frame = pl.DataFrame(rows).with_columns(session=0, slate=pl.Series([9, 1, 1, 9, 2, 9]))
    train = Dataset.of(unsplit(longplay.read_log(frame)), RuleSettings()).training()
    assert train.last_of_step.tolist() == [0, 3, 3, 3, 5, 5]
    assert train.ending.tolist() == [False] * 4 + [True] * 2
    assert train.rewards("final-return")[train.credited].tolist() == [0, 0, 2]


@pytest.mark.parametrize("name", ["auto", "cql"])
def test_an_item_that_users_only_search_for_earns_no_credit(name):
    """Shown, item 0 is hardly ever clicked. Searched for, it always is."""
    rng, size = np.random.default_rng(0), 12_000
    own, item = rng.random(size) < 0.15, rng.integers(10, size=size)
    click = own | (rng.random(size) < np.where(item == 0, 0.02, np.where(item == 1, 0.55, 0.15)))
    frame = pl.DataFrame({"session": np.arange(size) // 6, "item": item * ~own, "click": click})
    model = fit(longplay.read_log(frame.with_columns(recommended=~own)), name, 120)
    assert model.recommend("new", k=1)["item"][0] == "1"
    assert fit(longplay.read_log(frame), name, 120).recommend("new", k=1)["item"][0] == "0"


@pytest.mark.parametrize("name", ["auto", "cql", "bert4rec"])
def test_attributes_and_context_serve_new_users(name):
    """Users click the items of the group that their age and their device point to."""
    rng, size = np.random.default_rng(0), 20_000
    users = pl.DataFrame({"user": np.arange(4002), "age": [*rng.integers(18, 80, 4000), 20, 75]})
    user, item, phone = (rng.integers(n, size=size) for n in (4000, 20, 2))
    click = item // 5 == 2 * (users["age"].to_numpy()[user] > 50) + phone
    frame = pl.DataFrame({"user": user, "item": item, "click": click})
    frame = frame.with_columns(device=np.where(phone, "phone", "tv"))
    model = fit(longplay.read_log(frame, users=users, context="device"), name, 120)

    def group(user, device, **more):
        return int(model.recommend(user, k=1, context={"device": device}, **more)["item"][0]) // 5

    assert [group(user, device) for user in (4000, 4001) for device in ("tv", "phone")] == [
        0,
        1,
        2,
        3,
    ]
    assert group("stranger", "Phone", attributes={"age": 120}) == 3
    assert (
        group("stranger", "tv", attributes=pl.DataFrame({"user": ["stranger"], "Age": [19]})) == 0
    )
    assert group(4001, "fridge") in (2, 3)
    why = model.explain(4001, context="device=phone")
    assert {each.feature for each in why.features if each.effect > 0} == {"age", "device"}
