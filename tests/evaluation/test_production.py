import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError


def lists_of(events, key, score):
    """The shown items of each slate or user, scored by `score`."""
    rows = events.filter(recommended=1).group_by(key, "item", maintain_order=True)
    return rows.agg(score=score)


def test_compare_shows_the_goals_parts_and_each_position(shop_log, tmp_path):
    result = longplay.compare(
        shop_log, "auto,popular", settings={"steps": 30}, out=tmp_path, budget=8
    )
    metrics = {name: each.value for name, each in result.models["auto"].metrics.items()}
    for name in ("twin", "snips"):
        if metrics[name] is not None:
            assert metrics[name] == pytest.approx(
                metrics[f"{name}/click"] + 4 * metrics[f"{name}/purchase"], rel=1e-3
            )
    assert metrics["twin"] > 0 and 0 < metrics["slate_ndcg"] < 1
    assert list(result.models["auto"].support.positions) == [1, 2, 3, 4, 5]
    assert "The goal, and each of its parts" in (tmp_path / "report.html").read_text()
    played = longplay.evaluate(result.verdict.file, world=result.twin, episodes=50).metrics
    assert played["return"].value > 0


def test_own_choices_are_not_in_the_loggers_return(shop, tmp_path):
    world, events, _ = shop
    result = longplay.compare(events, "popular,random", world=world, episodes=3000, out=tmp_path)
    logged, true = result.facts.logged_return, result.references["mixed"].value
    assert logged.low < true < logged.high < true + 1.5


@pytest.mark.parametrize("key", ["slate", "user"])
def test_scored_candidates_are_a_row_of_their_own(shop, key, tmp_path):
    _, events, _ = shop
    knowing = lists_of(events, key, pl.col("feedback").max())
    result = longplay.compare(events, "popular,random", candidates=knowing, out=tmp_path, budget=3)
    ndcg = {label: model.metrics["slate_ndcg"].value for label, model in result.models.items()}
    assert ndcg["current"] > 0.8 > ndcg["popular"] and result.verdict.pick != "current"
    assert result.verdict.against == "the current ranker"
    assert "the current ranker" in (tmp_path / "report.html").read_text()
    assert result.protocol.test.unlisted_target_share is not None


def test_evaluate_ranks_within_the_candidates(chains):
    """The target is second of three by popularity, and third by the table's scores."""
    counts = pl.DataFrame({"user": ["p", "q", "r", "p", "q", "p", "s"], "item": list("aaabbcd")})
    model = longplay.train(counts, "popular")
    lists = pl.DataFrame({"user": "t", "item": ["a", "c", "new"], "score": [2, 1, 3]})
    log = pl.DataFrame({"user": ["t", "other"], "item": ["c", "a"]})
    found = longplay.evaluate(model, log, candidates=lists, metrics="mrr")
    assert found.metrics["mrr@10"].value == 1 / 2 and found.current[
        "mrr@10"
    ].value == pytest.approx(1 / 3)
    assert found.differences["mrr@10"].value == pytest.approx(1 / 6) and found.held_out.events == 1
    for call in (
        lambda table: model.recommend(candidates=table),
        lambda table: longplay.evaluate(model, log, candidates=table),
    ):
        with pytest.raises(LongplayError, match="match no user"):
            call(lists.with_columns(user=pl.lit("nobody")))


def test_estimates_by_position_hold_the_truth():
    """Item 0 is clicked 80% of the times that it is looked at, item 1 40%, and item 2 never."""
    rng = np.random.default_rng(0)
    items = rng.random((9000, 3)).argsort(1)[:, :2]
    click = rng.random(items.shape) < np.array([0.8, 0.4, 0])[items] * [1, 0.5]
    slate = np.repeat(np.arange(9000), 2)
    frame = pl.DataFrame(
        {"user": slate, "slate": slate, "item": items.ravel(), "click": click.ravel()}
    )
    frame = frame.with_columns(position=np.tile([1, 2], 9000), propensity=1 / 3)
    model = longplay.train(frame.head(6000), "popular")
    by_model = longplay.evaluate(model, frame.tail(12_000), metrics="ips,snips")
    by_table = longplay.estimate(
        frame.tail(12_000), pl.DataFrame({"item": [0, 1], "position": [1, 2]})
    )
    for found in (by_model, by_table):
        estimates = [
            found.metrics["snips"],
            *(each["snips"] for each in found.support.positions.values()),
        ]
        np.testing.assert_allclose([each.value for each in estimates], [0.5, 0.8, 0.2], atol=0.025)
    assert by_model.metrics["ips"].value == pytest.approx(by_table.metrics["ips"].value)


def test_thompsons_click_rate_from_the_random_log(real):
    thompson = real("open-bandit/bts-men.csv")
    rate = pl.read_csv(thompson)["click"].mean()
    found = longplay.estimate(real("open-bandit/random-men.csv"), thompson)
    assert all(
        found.metrics[name].low < rate < found.metrics[name].high for name in ("ips", "snips", "dr")
    )
