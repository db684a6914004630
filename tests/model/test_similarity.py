import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import longplay
from longplay import LongplayError
from longplay.cli.main import app


@pytest.fixture(scope="module")
def log():
    """Users keep to one of 15 groups of 20 items. All have the best-seller 0."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(600), 8)
    item = np.where(np.arange(4800) % 8, user % 15 * 20 + rng.integers(20, size=4800), 0)
    return pl.DataFrame({"user": user, "item": item, "rating": rng.integers(3, 6, 4800)}).unique(
        ["user", "item"], maintain_order=True
    )


ITEMS = pl.DataFrame({"item": [*range(300), 1000]}).with_columns(
    title="Film " + pl.col("item").cast(str),
    group="g" + (pl.col("item") // 20 % 47).cast(str),  # the new item 1000 is of the group 3
    odd=pl.col("item") % 2,
)


@pytest.mark.parametrize(
    ("model", "more"),
    [("random", {}), ("bc", {"settings": {"steps": 1}}), ("svd", {"task": "ratings"})],
)
def test_every_model_finds_the_group_and_no_best_seller_is_everywhere(log, model, more):
    found = longplay.train(log, model, **more).similar(k=5).cast({"item": int, "similar": int})
    assert found.columns == ["item", "rank", "similar", "score"] and len(found) == 1500
    assert (found["item"] // 20 == found["similar"] // 20).mean() > 0.9
    assert (found["item"] != found["similar"]).all() and (found["similar"] == 0).sum() < 30


def test_a_new_item_is_placed_by_its_features_and_rules_hold(log):
    model = longplay.train(log, "popular", items=ITEMS).retire("61")
    found = longplay.similar(model, "film 1000", k=9, where="odd")["similar"].cast(int)
    assert sorted(found) == list(range(63, 80, 2))
    with pytest.raises(LongplayError, match="does not know"):
        model.similar("nothing")


def test_exported_vectors_give_the_lists_of_the_command(log, tmp_path):
    file, vectors, lists = (str(tmp_path / name) for name in ("m", "v.parquet", "s.csv"))
    longplay.train(log, "popular", items=ITEMS, out=file)
    for command in (["export", "--out", vectors], ["similar", "--all-items", "--out", lists]):
        assert CliRunner().invoke(app, [*command, file]).exit_code == 0
    table, found = pl.read_parquet(vectors).cast({"item": int}), pl.read_csv(lists)
    matrix = np.array(table["vector"].to_list())
    products = matrix @ matrix.T - 1e9 * np.eye(301)
    assert found["score"].to_numpy() == pytest.approx(-np.sort(-products)[:, :10].ravel(), abs=1e-5)
    assert found["item"][::10].equals(table["item"])


def test_a_log_of_one_user_will_do():
    model = longplay.train({"user": ["u", "u"], "item": ["a", "b"]}, "popular")
    assert model.similar()["item", "similar"].rows() == [("a", "b"), ("b", "a")]
