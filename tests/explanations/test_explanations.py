import numpy as np
import polars as pl
import pytest

import longplay
from longplay.policies.names import NEXT_ITEM_MODELS

SMALL = {"steps": 200, "batch_size": 256, "dim": 16, "hidden": 32}
ITEMS = pl.DataFrame(
    {
        "item": [f"i{n}" for n in range(40)],
        "title": [f"Film {n}" for n in range(40)],
        "genres": ["even", "odd"] * 20,
    }
)


def test_effects_are_those_of_really_leaving_each_event_out(chains):
    model = longplay.train(chains, "bc", items=ITEMS, settings=SMALL | {"repeats": "allowed"})
    rng = np.random.default_rng(0)
    history = pl.DataFrame({"item": [f"i{n}" for n in rng.integers(40, size=130)], "rating": 4})

    def lead(events):
        scores = model.recommend(history=events, k=40)
        return (
            scores.filter(item="i6")["score"][0]
            - scores.filter(pl.col("item") != "i6")["score"].mean()
        )

    found = model.explain(history=history, item="i6")
    assert len(found.because) == 100 and [e.effect for e in found.because] == sorted(
        (e.effect for e in found.because), reverse=True
    )
    plain = history.with_row_index()
    for event in found.because[:2] + found.because[-2:]:
        assert event.effect == pytest.approx(
            lead(plain) - lead(plain.filter(pl.col("index") != 130 - event.ago)), abs=1e-3
        )
    even = (pl.col("index") >= 30) & pl.col("item").str.contains("[02468]$")
    assert [(tag.tag, tag.effect) for tag in found.tags] == [
        ("even", pytest.approx(lead(plain) - lead(plain.filter(~even)), abs=1e-3))
    ]
    assert found.title == "Film 6" and found.because[0].title in found.sentence


@pytest.mark.parametrize("name", NEXT_ITEM_MODELS.classes)
def test_every_model_explains_its_top_pick(chains, name):
    networks = hasattr(NEXT_ITEM_MODELS.find(name), "loss")
    model = longplay.train(
        chains, name, items=ITEMS, settings={"steps": 3, "batch_size": 64} if networks else {}
    )
    found = model.explain("u1")
    assert found.item == model.recommend("u1", k=1)["item"][0]
    assert found.ignores_history == (name in ("popular", "random", "recent"))
    assert (found.now is not None) == (name in ("auto", "cql", "sac", "iql", "bcq"))


def test_a_value_is_split_into_now_and_later():
    frame = pl.DataFrame({"user": np.arange(600) // 30, "item": "only"})
    settings = SMALL | {"gamma": 0.75, "steps": 400, "repeats": "allowed"}
    models = (longplay.train(frame, "cql", settings=settings, seed=seed) for seed in range(3))
    found = [model.explain(history=frame[:12].drop("user")) for model in models]
    middle = np.median([(each.now, each.later) for each in found], 0)
    assert middle == pytest.approx((1, 3), abs=0.25)


def test_overall_behaviour_by_hand(chains):
    popular = longplay.explain(longplay.train(chains, "popular", items=ITEMS), overall=True)
    assert (popular.change_after_like, popular.memory[0]) == (
        0,
        1,
    ) and "It ignores history." in popular.sentences
    content = longplay.train(chains, "content", items=ITEMS, settings={"repeats": "allowed"})
    found = longplay.explain(content, overall=True)
    assert found.distinct_items == found.distinct_labels == 1 and found.genre in ("odd", "even")


@pytest.mark.parametrize("name", ["ddpg", "dqn", "svd", "knn-means"])
def test_a_ratings_shares_add_up_and_name_the_tag_behind_it(name):
    rng, size = np.random.default_rng(0), 6000
    user = rng.integers(40, size=size)
    item = rng.integers(2000, size=size)
    tags = rng.integers(8, size=(2000, 2))
    rating = 2.5 + 2 * (tags[item] == user[:, None] % 8).any(1) + rng.normal(0, 0.3, size)
    log = pl.DataFrame(
        {
            "user": user,
            "item": item,
            "rating": (rating * 2).round().clip(1, 10) / 2,
            "time": np.arange(size) + 10,
        }
    )
    given = pl.DataFrame({"item": np.repeat(np.arange(2000), 2), "tag": tags.ravel(), "time": 1})
    model, named = longplay.train(log, name, task="ratings", tags=given), []
    for user in range(20):
        item = np.flatnonzero((tags == user % 8).sum(1) == 1)[user]
        found = model.explain(user, item=item)
        total = found.base + sum(part.effect for part in found.features + found.tags)
        assert total == pytest.approx(
            model.predict(pl.DataFrame({"user": [user], "item": [item]}))["prediction"][0], abs=1e-3
        )
        named.append([tag.tag for tag in found.tags[:1]] == [str(user % 8)])
    assert name != "ddpg" or np.mean(named) >= 0.9


FILMS = pl.DataFrame(
    {"item": [1, 2, 3, 4], "product_name": ["Heat (1995)", "Heat Wave", "Up (2009)", "Alien"]}
)
SEEN = pl.DataFrame(
    {
        "user": list("aaaabbbccd"),
        "item": [1, 2, 3, 4, 1, 2, 3, 1, 2, 1],
        "rating": [5, 4, 2, 1, 5] * 2,
    }
)


def test_an_item_is_found_by_its_title_and_its_standing_is_said():
    model = longplay.train(SEEN, "popular", items=FILMS)
    low, had = model.explain("d", item="alien"), model.explain("d", item="HEAT")
    assert (low.item, low.rank, low.choices) == ("4", 3, 3) and "ranks 3 of 3" in str(low)
    assert (had.item, had.rank, had.had, had.feedback) == ("1", None, True, 5)
    assert "cannot be recommended: the user has had it [5]" in had.sentence
    assert longplay.recommend(model, "d", k=1, titles=True)["title"].to_list() == ["Heat Wave"]
    with pytest.raises(longplay.LongplayError, match="2 titles match 'hea'"):
        model.explain("d", item="hea")


def test_a_rating_is_explained_for_a_title_and_says_what_is_new():
    model = longplay.train(SEEN, "bias", task="ratings", items=FILMS)
    found, new = model.explain("d", item="Up"), model.explain("d", item="Down")
    assert found.score == pytest.approx(
        model.predict({"user": ["d"], "item": [3]})["prediction"][0]
    )
    assert found.base + sum(group.effect for group in found.groups) == pytest.approx(found.score)
    assert "no rating of this item" in new.sentence and "no rating" not in found.sentence
