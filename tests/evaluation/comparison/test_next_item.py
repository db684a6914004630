import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError
from longplay.report.terminal import show_comparison

QUICK = {"steps": 150, "batch_size": 256, "dim": 16, "hidden": 32, "learning_rate": 0.01}


def test_the_better_model_is_picked_and_fitted_again_on_everything(chains, tmp_path):
    result = longplay.compare(chains, "popular,bc", settings=QUICK, out=tmp_path)
    assert result.verdict.pick == "bc"
    assert (
        result.models["bc"].metrics["ndcg@10"].low
        > result.models["popular"].metrics["ndcg@10"].high
    )
    judged, final = (
        longplay.load(file).card.origin for file in (result.models["bc"].file, result.verdict.file)
    )
    assert (judged.trained_events, judged.stored_events) == (
        result.protocol.train_events,
        len(chains),
    )
    assert final.trained_events == len(chains)
    assert "<table>" in result._repr_html_()


def test_test_events_change_neither_the_weights_nor_the_pick(chains, tmp_path):
    late = pl.col("time") > chains["time"].quantile(0.82)
    changed = chains.with_columns(
        item=pl.when(late).then(pl.lit("other")).otherwise("item"),
        rating=pl.when(late).then(10).otherwise("rating"),
    )
    settings = QUICK | {"bc.steps": None, "cql.steps": 10}
    a, b = (
        longplay.compare(log, "bc,cql", settings=settings, out=tmp_path / name, refit=False)
        for name, log in (("a", chains), ("b", changed))
    )
    assert (a.verdict.pick, a.verdict.ordering) == (b.verdict.pick, b.verdict.ordering)
    for name in a.models:
        np.testing.assert_equal(
            *(longplay.load(each.models[name].file).policy.to_arrays() for each in (a, b))
        )
        assert a.models[name].validation == b.models[name].validation
        assert [p.loss for p in a.models[name].curve] == [p.loss for p in b.models[name].curve]
        assert a.models[name].metrics != b.models[name].metrics


def test_the_pick_is_the_best_on_validation_even_if_another_wins_the_test(tmp_path):
    """Everyone takes the hit in the validation events, and their own latest item in the test."""
    items = ["hit"] * 4 + ["old {}", "older {}", "own {}", "hit"] + ["own {}"] * 2
    rows = [
        (f"u{user}", item.format(user), 10**9 + 60 * turn)
        for turn, item in enumerate(items)
        for user in range(30)
    ]
    result = longplay.compare(
        pl.DataFrame(rows, ["user", "item", "time"], orient="row"),
        "recent,popular",
        metrics="ndcg@10",
        settings={"repeats": "allowed"},
        out=tmp_path,
        refit=False,
    )
    tested = {name: model.metrics["ndcg@10"].value for name, model in result.models.items()}
    assert tested["recent"] > tested["popular"]
    assert result.verdict.pick == "popular"


@pytest.mark.parametrize(
    ("times", "split", "causal"),
    [
        ({"time": [10**9] * 2}, "time", True),
        ({}, "time", False),
        ({"time": [10**9] * 2}, "random", False),
    ],
)
def test_untimed_tags_or_a_split_out_of_time_order_are_not_causal(
    chains, tmp_path, times, split, causal
):
    tags = {"item": ["i0", "i1"], "tag": ["calm", "calm"]} | times
    result = longplay.compare(
        chains, "content", tags=tags, split=split, metrics="ndcg@10", out=tmp_path, refit=False
    )
    assert result.protocol.causal == causal
    assert ("Not causal" in (tmp_path / "report.html").read_text()) != causal


def test_in_a_world_the_pick_is_by_return_and_random_matches_its_logger(tmp_path):
    log = longplay.simulate("clickbait", "expert", 30_000)
    result = longplay.compare(
        log, "popular,random", world="clickbait", episodes=500, seeds=2, out=tmp_path
    )
    returns = {name: model.metrics["return"].value for name, model in result.models.items()}
    assert result.verdict.pick == max(returns, key=returns.get)
    assert set(result.references) == {"expert", "mixed", "random", "greedy", "oracle"}
    model = longplay.train(longplay.simulate("clickbait", "random", 20_000), "random")
    online = longplay.evaluate(model, world="clickbait")
    assert online.metrics["return"].value == pytest.approx(
        online.references["random"].value, rel=0.05
    )


def test_a_model_that_fails_does_not_stop_the_others(chains, tmp_path):
    result = longplay.compare(chains, "cql,popular", settings={"learning_rate": 1e20}, out=tmp_path)
    assert "NaN" in result.models["cql"].error
    assert result.verdict.pick == "popular"


def test_a_model_may_have_its_own_episodes(chains, tmp_path):
    settings = {"cql.episode": "user", "steps": 5}
    result = longplay.compare(chains, "cql,other=cql", settings=settings, out=tmp_path, refit=False)
    rules = [longplay.load(model.file).card.rules.episode for model in result.models.values()]
    assert rules == ["user", "pause"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "cqll"}, "Did you mean 'cql'"),
        ({"settings": {"cql.alpah": 1}}, "Did you mean 'alpha'"),
        ({"settings": {"gamma": 2}}, "gamma=2"),
        ({"settings": {"cql.repeats": "never"}}, "holds for every model"),
        ({"metrics": "ndgc@10"}, "Did you mean 'ndcg@10'"),
        ({"metrics": "return"}, "--world"),
        ({"world": "moody"}, "not in this world"),
        ({"budget": 0}, "budget"),
    ],
)
def test_mistakes_are_named(chains, tmp_path, arguments, message):
    with pytest.raises(LongplayError, match=message):
        longplay.compare(chains, **arguments, out=tmp_path)


def test_the_pick_is_fitted_again_for_as_many_passes_as_validation_chose(tmp_path):
    log = longplay.simulate("steady", "random", 3000)  # nothing to learn, so validation stops it
    settings = {"batch_size": 128, "dim": 8, "hidden": 16}
    found = longplay.compare(log, "bc", world="steady", episodes=5, settings=settings, out=tmp_path)
    _, best = min((p.validation, p.step) for p in found.models["bc"].curve if p.validation)
    final = longplay.load(found.verdict.file).card
    assert final.fit.updates == pytest.approx(best * 3000 / found.protocol.train_events, abs=1)
    assert final.origin.trained_events == 3000


def test_a_budget_names_the_fits_that_it_cut_short(chains, tmp_path):
    brief, ample = (
        longplay.compare(chains, "bc,popular", settings={"steps": 3}, budget=budget, out=tmp_path)
        for budget in (1e-6, 1e3)
    )
    assert (brief.verdict.undertrained, ample.verdict.undertrained) == (["bc"], [])


def test_a_model_that_is_expected_to_lose_gets_no_command(tmp_path, capsys):
    log = longplay.simulate("steady", "expert", 5000)
    result = longplay.compare(log, "random", world="steady", episodes=200, out=tmp_path)
    show_comparison(result)
    shown = capsys.readouterr().out
    assert (result.verdict.action, result.verdict.command) == ("keep", None)
    assert shown.startswith("Keep what runs now.\nWith random, expect -")
    assert "longplay serve" not in shown + (tmp_path / "report.html").read_text()
