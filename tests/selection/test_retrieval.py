from collections import Counter

import numpy as np
import polars as pl
import pytest

import longplay
from longplay.model import recommender

N_ITEMS, USERS = 20_000, list(range(100))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Read back from its file. Users keep to one of 20 groups, whose first items are the popular."""
    rng, file = np.random.default_rng(0), tmp_path_factory.mktemp("wide") / "m"
    user = np.repeat(np.arange(2000), 10)
    item = (1000 ** rng.random(len(user)) - 1).astype(int) * 20 + user % 20
    items = pl.DataFrame({"item": np.arange(N_ITEMS)}).with_columns(
        group=pl.col("item") % 20, in_stock=pl.col("item") % 3 > 0
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recommender, "LEAST_ITEMS", N_ITEMS)
        settings = {"steps": 40, "dim": 16}
        longplay.train({"user": user, "item": item}, "bc", items=items, settings=settings, out=file)
    return longplay.load(file)


@pytest.mark.parametrize("rules", [{}, {"where": "in_stock"}, {"boost": "in_stock=1.5"}], ids=str)
def test_lists_are_nearly_the_exact_ones_though_no_user_is_scored_in_full(
    model, rules, monkeypatch
):
    exact = longplay.recommend(model, USERS, exact=True, **rules)
    monkeypatch.setattr(model.policy, "scores", None)
    both = model.recommend(USERS, **rules).join(exact, ["user", "item"])
    assert len(both) >= 0.97 * len(exact)
    assert both["score"].to_numpy() == pytest.approx(both["score_right"].to_numpy(), abs=1e-4)


def test_a_list_that_the_candidates_cannot_fill_is_still_full(model):
    lists = model.recommend(USERS[:5], k=20, at_most="group=1").cast({"item": int})
    assert set(Counter(lists["item"] % 20).values()) == {5} and len(lists) == 100
