import numpy as np
import pytest

from longplay.evaluation.comparison.verdict import decide
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.results import LogFacts, Scores
from longplay.twin.fidelity import TwinFit


def about(value, spread=1.0):
    return Draws(
        value, value + spread * np.random.default_rng(int(value * 100)).standard_normal(500)
    )


def model(twin, ndcg, long_term=False, unsupported=0.0, hits=0.5, family=None):
    scores = {"twin": about(twin), "ndcg_liked@10": about(ndcg, 0.01), "coverage@10": about(0.5)}
    scores["i_hit_rate"] = about(hits, 0.01)
    return Scores(scores, scores, long_term, unsupported, family=family)


def verdict(field, logged=100, recommended=True, leaving_ratio=1.0):
    fit = TwinFit(feedback_r2=0.5, leaving_ratio=leaving_ratio, leaving_skill=0.1)
    facts = LogFacts(
        recommended=recommended,
        recorded=False,
        negative_share=0.3,
        unit="stars",
        logged_return=Estimate(),
        twin_fit=fit,
    )
    return decide(field, facts, about(logged), in_world=False)


@pytest.mark.parametrize(("far", "near"), [("auto", "random"), ("random", "auto")])
def test_it_follows_the_scores_and_not_the_names(far, near):
    found = verdict({near: model(110, 0.9), far: model(150, 0.1, long_term=True)})
    assert (found.pick, found.confident) == (far, True)
    assert found.gain.low < found.gain.value == 50 < found.gain.high


@pytest.mark.parametrize(
    ("family", "myopic", "logged", "helped"),
    [
        ("q", 120, 100, True),
        ("other", 120, 100, None),
        ("q", 149, 100, None),
        ("q", 120, 200, None),
    ],
)
def test_rl_helped_only_if_looking_ahead_did_and_it_beats_the_logger(
    family, myopic, logged, helped
):
    field = {"a": model(150, 0.1, True, family="q"), "b": model(myopic, 0.1, family=family)}
    found = verdict(field | {"c": model(110, 0.1, family="c")}, logged)
    assert found.rl_helped is helped and ("RL helped" in " ".join(found.reasons)) == bool(helped)
    assert ("gamma=0" in " ".join(found.reasons)) == (family == "other")


def test_it_says_when_rl_did_not_help():
    found = verdict({"a": model(150, 0.1), "b": model(120, 0.1, long_term=True)})
    assert found.rl_helped is False and "RL did not help" in " ".join(found.reasons)


@pytest.mark.parametrize(
    ("unsupported", "changes"),
    [(0, {"logged": 149}), (0, {"leaving_ratio": 0.4}), (0.6, {}), (0, {"recommended": False})],
)
def test_it_says_when_the_log_cannot_tell(unsupported, changes):
    found = verdict(
        {
            "a": model(150, 0.1, unsupported=unsupported),
            "b": model(110, 0.9, unsupported=unsupported),
        },
        **changes,
    )
    assert not found.confident and "This log cannot tell" in " ".join(found.reasons)
    assert found.pick == ("b" if "recommended" in changes else "a")


def test_an_unsupported_lead_does_not_win():
    assert verdict({"a": model(150, 0.9, unsupported=0.6), "b": model(120, 0.1)}).pick == "b"


def test_i_hit_rate_counts_only_where_no_model_beats_the_logger():
    field = {"a": model(90, 0.9, hits=0.1), "b": model(85, 0.1, hits=0.6), "c": model(80, 0.9)}
    assert verdict(field, logged=100).ordering == ["b", "a", "c"]
    assert verdict(field, logged=50).ordering == ["a", "b", "c"]
