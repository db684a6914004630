import numpy as np
import polars as pl
import pytest

import longplay
from longplay.datasets.catalogue import read_catalogue
from longplay.datasets.text_model import TextModel
from longplay.errors import LongplayError
from longplay.mdp.item_text import ItemText

MINI = "sentence-transformers/all-MiniLM-L6-v2"
ITEMS = pl.DataFrame(
    {
        "item": [f"{kind}{number}" for kind in "ps" for number in range(6)],
        "title": [f"{kind} {word}" for kind in ("Puppy", "Rocket") for word in "UVWXYZ"],
    }
)
LOG = pl.DataFrame(
    [
        (f"{kind}{user}", f"{kind}{(user + step) % 6}")
        for kind in "ps"
        for user in range(12)
        for step in range(4)
    ],
    ["user", "item"],
    orient="row",
)
NEW = pl.DataFrame({"item": ["x", "y"], "title": ["A puppy at home", "The last rocket"]})
BRIEFLY = {"content": {}, "bc": {"steps": 30, "batch_size": 64, "hidden_ids": 0.3}}


def first_new(model):
    """For one who likes puppies, and one who likes rockets."""
    return model.recommend(["p0", "s0"], k=1, allow=["x", "y"])["item"].to_list()


def test_an_items_text_is_its_title_its_prose_and_its_tags():
    table = {
        "item": ["red-hat"],
        "title": ["Hat"],
        "about": ["<b>Warm</b> wool, see https://example.com/hats"],
        "kinds": ["winter|帽子"],
        "price": ["$12"],
        "day": ["2024-01-02"],
        "code": ["AB12"],
    }
    tags = pl.DataFrame({"item": ["red-hat"], "tag": ["cosy"], "weight": [1.0]})
    text = ItemText.of(pl.Series(["red-hat", "bare"]), read_catalogue(table), tags)
    words = set(text.vocabulary.words)
    assert words == {"hat", "warm", "wool", "see", "winter", "帽", "子", "cosy"}
    assert text.described.tolist() == [True, False]


@pytest.mark.parametrize("name", BRIEFLY)
def test_a_new_item_is_served_by_its_words_with_no_training(name, tmp_path):
    before = longplay.train(LOG, name, items=ITEMS, settings=BRIEFLY[name], out=tmp_path / "m")
    longplay.train(None, from_=tmp_path / "m", items=NEW, out=tmp_path / "m")
    after = longplay.load(tmp_path / "m")
    assert first_new(after) == ["x", "y"]
    old, new = (model.recommend("p0", allow=ITEMS["item"]) for model in (before, after))
    assert np.allclose(old["score"], new["score"], atol=1e-5)
    more = longplay.train(
        {"user": ["p0"], "item": ["p5"]},
        from_=after,
        settings={"steps": 1} if BRIEFLY[name] else {},
    )
    assert first_new(more) == ["x", "y"]


def test_hidden_ids_teach_how_popular_a_description_is():
    taken = [(f"u{user}", f"p{user % 6}") for user in range(300)]
    taken += [(f"v{user}", f"s{user % 6}") for user in range(30)]
    log = pl.DataFrame(taken, ["user", "item"], orient="row")
    settings = BRIEFLY["bc"] | {"steps": 100}
    model = longplay.train(log, "bc", items=pl.concat([ITEMS, NEW]), settings=settings)
    score = dict(model.recommend("nobody", k=14)["item", "score"].rows())
    assert score["x"] - score["y"] > 1  # in truth log(10)


@pytest.mark.parametrize("name", BRIEFLY)
@pytest.mark.parametrize("written", [list, str])
def test_a_column_of_vectors_describes_items(name, written, tmp_path):
    def table(items, signs):
        vectors = [written([0.5 * sign] * 4 + [0.25] * 4) for sign in signs]
        return pl.DataFrame({"item": items, "embedding": vectors})

    items = table(ITEMS["item"], [1] * 6 + [-1] * 6)
    model = longplay.train(LOG, name, items=items, settings=BRIEFLY[name], out=tmp_path / "m")
    assert not model.domain.items.has_labels
    assert first_new(
        longplay.train(None, from_=tmp_path / "m", items=table(["x", "y"], [-1, 1]))
    ) == [
        "y",
        "x",
    ]
    with pytest.raises(LongplayError, match="have 9 numbers, and the model's have 8"):
        longplay.train(None, from_=model, items={"item": ["x"], "embedding": [[0.5] * 9]})


@pytest.mark.parametrize(
    ("second", "error"), [([0.5] * 9, "from 8 to 9 numbers"), ([np.nan] * 8, "missing or infinite")]
)
def test_bad_vectors_are_refused(second, error):
    with pytest.raises(LongplayError, match=error):
        read_catalogue({"item": ["a", "b"], "embedding": [[0.5] * 8, second]})


def test_in_content_a_rare_feature_does_not_swamp_the_rest():
    """x has all three of the liked item's features, and a rare one."""
    rows = {"liked": "1|2|3", "x": "1|2|3|9", "twin": "9", "y": "1|2"}
    rows |= {f"f{number}": "1|2|3|4" if number % 2 else "4" for number in range(100)}
    items, log = (
        {"item": list(rows), "kinds": list(rows.values())},
        {"user": ["u"], "item": ["liked"]},
    )

    def score(**settings):
        model = longplay.train(log, "content", items=items, settings=settings)
        return model.recommend("u", allow=["x"])["score"][0]

    common, rare = np.log1p(104 / np.array([53, 53, 52])), np.log1p(104 / 2)
    assert score() == pytest.approx((common.sum() / (common.sum() + rare)) ** 0.5, abs=1e-3)
    assert score(rarity=1) < 0.7 * score()


def test_compare_reports_new_items_apart(tmp_path):
    late = pl.DataFrame([(f"p{user}", "x") for user in range(12)], ["user", "item"], orient="row")
    late = pl.concat([late, late.with_columns(pl.col("user").str.replace("p", "s"))])
    items = pl.concat([ITEMS, NEW])
    found = longplay.compare(
        pl.concat([LOG, late]), models="content", items=items, split="last", out=tmp_path
    )
    # x is first for those who like puppies, and second for the rest.
    by_hand = (1 + 1 / np.log2(3)) / 2
    assert found.models["content"].metrics["ndcg_new@10"].value == pytest.approx(by_hand)
    assert "ndcg_new@10" in found.headline


def test_a_text_model_knows_what_words_mean_and_is_not_needed_to_serve(tmp_path, monkeypatch):
    pytest.importorskip("sentence_transformers")
    new = pl.DataFrame({"item": ["x", "y"], "title": ["Dogs", "Untitled"]})
    tags = {"item": ["y", "s0"], "tag": ["spacecraft launch", "fine"]}
    log = longplay.read_log(LOG, items=pl.concat([ITEMS, new]), tags=tags, text_model=MINI)
    longplay.train(log, "content", out=tmp_path / "m")
    log.catalogue.text_model._encoder.save(str(tmp_path / "encoder"))
    added = {"item": ["z"], "title": ["Astronauts in orbit"]}
    moved = longplay.train(None, from_=tmp_path / "m", items=added, text_model=tmp_path / "encoder")
    assert moved.recommend("s0", k=1, allow=["x", "z"])["item"].to_list() == ["z"]
    with pytest.raises(LongplayError, match="Cannot load the text model"):
        longplay.train(None, from_=moved, text_model=tmp_path)

    monkeypatch.delattr(TextModel, "_encoder")
    assert first_new(longplay.load(tmp_path / "m")) == ["x", "y"]
    priced = longplay.train(None, from_=tmp_path / "m", items={"item": ["x"], "price": [3]})
    assert first_new(priced) == ["x", "y"]


def test_a_rating_model_refuses_a_text_model():
    with pytest.raises(LongplayError, match="Rating models read no text"):
        log = LOG.with_columns(rating=pl.int_range(pl.len()) % 5 + 1)
        longplay.train(log, "bias", task="ratings", items=ITEMS, text_model=MINI)
