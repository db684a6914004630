import numpy as np
import pytest

from longplay.evaluation.comparison.verdict import decide, decide_ratings
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.metrics.sequential import users_needed
from longplay.evaluation.results import MYOPIC, LogFacts, Scores


def about(value, spread=1.0):
    return Draws(
        value, value + spread * np.random.default_rng(int(value * 100)).standard_normal(500)
    )


def model(worth, ndcg=0.1, long_term=False, myopic=None, **traits):
    scores = {"sdr": about(worth), "ndcg_liked@10": about(ndcg, 0.01), "coverage@10": about(0.5)}
    return Scores(scores, scores | ({MYOPIC: about(myopic)} if myopic else {}), long_term, **traits)


def verdict(field, logged=100, **changes):
    facts = {
        "recommended": True,
        "recorded": False,
        "negative_share": 0.3,
        "unit": "stars",
        "logged_return": Estimate(),
        "twin_fit": None,
        "variation": 2.0,
        "events": 50_000,
        "items": 100,
    }
    found = decide(field, LogFacts(**facts | changes), about(logged), in_world=False)
    assert 1 <= len(found.reasons) <= 3
    return found


@pytest.mark.parametrize(("far", "near"), [("auto", "random"), ("random", "auto")])
def test_it_follows_the_scores_and_not_the_names(far, near):
    found = verdict({near: model(220, 0.9), far: model(300, long_term=True)}, logged=200)
    assert (found.action, found.pick, found.confident) == ("test", far, True)
    assert found.gain.low < found.gain.value == 100 < found.gain.high
    assert found.gain_percent.low < found.gain_percent.value == 50 < found.gain_percent.high
    assert found.users_needed == users_needed(0.5, variation=2.0)


def test_a_sure_loss_is_kept_from_shipping():
    found = verdict({"a": model(80), "b": model(60)})
    assert (found.action, found.expected_to_lose, found.users_needed) == ("keep", True, None)
    assert found.gain_percent.value == pytest.approx(-20)


def test_it_says_how_much_to_collect():
    """The gain's standard error is 10%. To show 5% it must be 1.8%, which takes 31 times the events."""
    unsure = model(100)
    unsure.test["sdr"] = Draws(100, 100 + np.linspace(-1, 1, 500) * 19.6 / 0.95)
    found = verdict({"a": unsure})
    assert found.action == "collect" and "10% of picks" in found.next_step
    assert any(f"{events:,} more" in found.next_step for events in (1_500_000, 1_600_000))


def test_a_loss_of_nothing_has_no_percentage():
    found = verdict({"a": model(50)}, logged=0)
    assert found.action == "test" and found.gain_percent.value is found.users_needed is None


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
    field = {"a": model(150, long_term=True, family="q"), "b": model(myopic, family=family)}
    found = verdict(field | {"c": model(110, family="c")}, logged)
    assert found.rl_helped is helped and ("RL helped" in " ".join(found.reasons)) == bool(helped)
    assert ("gamma=0" in " ".join(found.reasons)) == (family == "other")


@pytest.mark.parametrize(("myopic", "helped"), [(120, True), (149, None)])
def test_a_models_own_myopic_copy_stands_in_for_a_second_fit(myopic, helped):
    field = {"a": model(150, long_term=True, myopic=myopic, family="q"), "b": model(110)}
    assert verdict(field).rl_helped is helped


def test_it_says_when_rl_did_not_help():
    found = verdict({"a": model(150), "b": model(120, long_term=True)})
    assert found.rl_helped is False and "RL did not help" in " ".join(found.reasons)


@pytest.mark.parametrize(("rl", "simple", "cut"), [(120, 150, "a"), (150, 120, "b")])
def test_a_fit_that_was_cut_short_is_named_and_never_the_loser(rl, simple, cut):
    field = {"a": model(rl, long_term=True, myopic=110), "b": model(simple)}
    field[cut].undertrained = True
    found = verdict(field)
    assert (found.undertrained, found.rl_helped) == ([cut], None)
    assert f"cut short {cut}" in " ".join(found.reasons) and "RL" not in " ".join(found.reasons)
    unsure = verdict(field, logged=200)
    assert unsure.action == "collect" and "--budget" in unsure.next_step


def test_a_twin_that_was_cut_short_does_not_say_keep():
    assert verdict({"a": model(80)}, twin_cut_short=True).action == "collect"


@pytest.mark.parametrize("cut", [False, True])
def test_a_rating_model_is_not_sure_to_beat_one_that_was_cut_short(cut):
    errors = {"a": {"rmse": about(0.8, 0.01)}, "b": {"rmse": about(0.9, 0.01)}}
    field = {name: Scores(e, e, undertrained=cut and name == "b") for name, e in errors.items()}
    found = decide_ratings(field)
    assert (found.pick, found.confident, found.action) == ("a", not cut, None)


@pytest.mark.parametrize(("unsupported", "logged"), [(0, 149), (0.6, 100)])
def test_it_says_when_the_log_cannot_tell(unsupported, logged):
    field = {"a": model(150), "b": model(110, 0.9)}
    for scores in field.values():
        scores.unsupported = unsupported
    found = verdict(field, logged)
    assert (found.action, found.pick, found.confident) == ("collect", "a", False)


def test_own_choices_have_no_logging_policy():
    found = verdict({"a": model(150), "b": model(110, 0.9)}, recommended=False)
    assert (found.action, found.pick, found.gain_percent) == ("collect", "b", None)
    assert "logging" not in found.model_dump_json() and "logger" not in found.model_dump_json()


def test_an_unsupported_lead_does_not_win():
    found = verdict({"a": model(150, unsupported=0.6), "b": model(120), "c": model(110)})
    assert (found.pick, found.ordering) == ("b", ["b", "a", "c"])
