import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError

QUICK = {"steps": 10, "batch_size": 128, "dim": 16, "hidden": 32}
ITEMS = pl.DataFrame(
    [(f"i{n}", f"Item {n}", f"g{n // 10}", "odd" if n % 2 else "even") for n in range(40)],
    ["item", "title", "genre", "side"],
    orient="row",
)
NEWER = pl.concat(
    [
        pl.DataFrame([("new", "New", "g1", "even")], ITEMS.columns, orient="row"),
        ITEMS.with_columns(pl.col("title").replace("Item 3", "ITEM #3")),  # the same words
    ]
)


def trained(log, name, **options):
    settings = QUICK if name in ("auto", "bc", "sac", "bert4rec") else {}
    if name == "auto":  # its cap on lasting effects moves with the catalogue
        settings = settings | {"lean": 0}
    return longplay.train(log, name, settings=settings, **options)


def scores(model):
    return model.recommend(["u1", "nobody"], k=100).sort("user", "item")


def labels_of(model, item):
    info, row = model.domain.items, model.domain.item_ids.index_of(item)
    return set(info.names.gather(info.labels[row][info.weights[row] > 0]))


@pytest.mark.parametrize("name", ["auto", "bc", "sac", "bert4rec", "ease", "popular"])
@pytest.mark.parametrize("first", [ITEMS, None], ids=["with a table", "without"])
def test_a_table_alone_adds_items_and_leaves_the_others_scores(chains, name, first, tmp_path):
    old = trained(chains, name, items=first).retire("i5")
    longplay.train(None, from_=old, items=NEWER, out=tmp_path / "m")
    model = longplay.load(tmp_path / "m")
    assert dict(model.titles.rows()) == dict(NEWER["item", "title"].rows())
    assert labels_of(model, "new") == {"genre: g1", "side: even"}
    before, after = scores(old), scores(model)
    assert after.filter(item="new")["score"].is_finite().to_list() == [True, True]
    rest = after.filter(pl.col("item") != "new")
    assert rest["item"].equals(before["item"])
    np.testing.assert_allclose(rest["score"], before["score"], atol=1e-4)


def test_a_new_item_is_ranked_by_its_features(chains):
    def rank(side):
        table = pl.concat([NEWER.head(1).with_columns(side=pl.lit(side)), ITEMS])
        model = longplay.train(None, from_=old, items=table)
        return model.recommend("u1", k=100).filter(item="new")["rank"].item()

    old = trained(chains, "content", items=ITEMS)
    assert rank("even") < rank("odd")  # users like the even items


def test_what_the_table_has_no_column_for_stays(chains):
    tags = {"item": ["i0", "i1"], "tag": ["calm", "calm"]}
    old = trained(chains, "content", items=ITEMS, tags=tags)
    model = longplay.train(None, from_=old, items={"item": ["i0", "i1"], "genre": ["g9", "g9"]})
    assert labels_of(model, "i0") == {"genre: g9", "side: even", "tag: calm"}
    assert model.titles.equals(old.titles)


def test_a_model_that_stores_events_of_items_that_it_does_not_know(chains, tmp_path):
    late = pl.col("time") > chains["time"].quantile(0.95)
    log = chains.with_columns(item=pl.when(late).then(pl.lit("late")).otherwise("item"))
    result = longplay.compare(log, "popular", metrics="ndcg@10", out=tmp_path, refit=False)
    old = longplay.load(result.models["popular"].file)
    model = longplay.train(None, from_=old, items=NEWER)
    assert model.events.decode(np.arange(60)).equals(old.events.decode(np.arange(60)))
    assert set(scores(model)["item"]) == {"new", *scores(old)["item"]}


def test_a_rating_model_takes_the_table_and_keeps_its_tags(chains):
    tags = {"item": ["i0", "i1"], "tag": ["calm", "calm"], "time": [10**9] * 2}
    old = longplay.train(chains, "bias", task="ratings", items=ITEMS, tags=tags)
    model = longplay.train(None, from_=old, items=NEWER)
    assert "new" in model.recommend("u1", k=100)["item"] and "ITEM #3" in model.titles["title"]
    labels = model.rating_log.labels
    assert labels.names.ids[labels.n_features :].to_list() == ["tag: calm"]
    assert labels.rows["time"][-2:].to_list() == [10**18] * 2


def test_an_option_that_needs_a_log_is_refused_without_one(chains):
    old = trained(chains, "bc")
    for option, flag in ({"tags": "t.csv"}, "--tags"), ({"settings": {"steps": 5}}, "--set steps"):
        with pytest.raises(LongplayError, match=f"{flag} needs a log"):
            longplay.train(None, from_=old, **option)


USERS = pl.DataFrame(
    {
        "user": [f"u{n}" for n in range(60)],
        "email": [f"person{n // 2}@example.com" for n in range(60)],  # each is shared
        "phone": [f"555-01{max(n, 1):02}" for n in range(60)],  # two share one
        "country": ["kenya", "peru"] * 29 + ["peru", "typed@example.com"],
    }
)


@pytest.mark.parametrize("name", ["bc", "popular", "ease"])
def test_a_file_holds_only_the_attributes_that_its_model_reads(chains, name, tmp_path):
    first = trained(chains.head(1000), name, users=USERS, out=tmp_path / "first")
    longplay.train(chains, from_=first, users=USERS, out=tmp_path / "with a log")
    longplay.train(None, from_=first, users=USERS, out=tmp_path / "without")
    for file in tmp_path.iterdir():
        content = file.read_bytes()
        assert b"@example" not in content and b"555-01" not in content
        assert (b"kenya" in content) == (name == "bc")
        model = longplay.load(file)
        assert len(model.recommend(k=1)) == 60
        assert len(model.recommend("nobody", k=1, attributes={"country": "peru"})) == 1


def test_a_users_table_alone_changes_their_attributes(chains):
    old = trained(chains, "bc", users=USERS)
    model = longplay.train(None, from_=old, users={"user": ["u0", "new"], "country": ["peru"] * 2})
    for user in ("u0", "new"):
        assert model.recommend(user).equals(old.recommend(user, attributes={"country": "peru"}))
    assert not model.recommend("u0").equals(old.recommend("u0"))
    with pytest.raises(LongplayError, match=r"keeps a model's attributes \(country\)"):
        longplay.train(None, from_=old, users={"user": ["u0", "u1"], "plan": ["free"] * 2})
