import numpy as np
import polars as pl
import pytest
from gymnasium.utils.env_checker import check_env

import longplay
from longplay.evaluation.estimators.fqe import Transitions, fitted_q
from longplay.evaluation.evaluator import Evaluator
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.tasks import find_task
from longplay.worlds.environments import WorldEnv


def test_fqe_by_hand():
    """Item 0 pays 1 and ends a tenth of episodes. Item 1 pays 2 and ends half. The logger mixes them."""
    rng, size = np.random.default_rng(0), 60_000
    item = rng.integers(2, size=size)
    ended = rng.random(size) < np.where(item, 0.5, 0.1)
    ended[-1], starts = True, np.append(True, ended[:-1])
    following = np.where(ended, -1, np.arange(1, size + 1))
    for pick, horizon, expected in ((0, 200, 1 / 0.1), (1, 200, 2 / 0.5), (0, 2, 1 + 0.9)):
        data = Transitions(
            item[:, None] * 1.0,
            np.full((size, 1), pick * 1.0),
            item + 1.0,
            ended,
            following,
            starts,
            starts.cumsum(),
        )
        found = fitted_q(data, horizon, 200).estimate()
        assert (
            found.value == pytest.approx(expected, rel=0.04)
            and found.low < found.value < found.high
        )


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    out = tmp_path_factory.mktemp("twin")
    (out / "world.toml").write_text('base = "churn"\nusers = 20\nitems = 60\n')
    log = longplay.simulate(out / "world.toml", "random", 40_000).drop("propensity")
    settings = {"steps": 200, "batch_size": 256, "dim": 16, "hidden": 32}
    return longplay.compare(
        log, "random,popular,auto", metrics="sdr,twin,fqe", settings=settings, out=out, refit=False
    ), out / "world.toml"


def test_the_verdict_finds_the_real_gain_from_the_log_alone(compared):
    result, world = compared
    verdict = result.verdict
    assert (verdict.action, verdict.pick, verdict.confident) == ("test", "auto", True)
    assert verdict.command == f"longplay serve {verdict.file}"
    assert result.facts.twin_fit.leaving_ratio == pytest.approx(1, abs=0.2)
    for name in ("auto", "random"):
        true = longplay.evaluate(result.models[name].file, world=world).metrics["return"].value
        found = result.models[name].metrics
        assert [found["sdr"].value, found["twin"].value] == pytest.approx([true] * 2, rel=0.3)
        assert found["fqe"].value == pytest.approx(true, rel=0.4)


@pytest.mark.filterwarnings("ignore:.*spec")
def test_a_saved_twin_is_a_world(compared):
    result, _ = compared
    played = longplay.evaluate(
        result.models["auto"].file,
        world=result.twin,
        episodes=600,
        against=result.models["random"].file,
    )
    assert played.metrics["return"].value == pytest.approx(
        result.models["auto"].metrics["twin"].value, rel=0.2
    )
    assert played.differences["return"].low > 0
    check_env(WorldEnv(longplay.open_world(result.twin)))


def test_the_episodes_that_choose_are_not_those_that_report(compared):
    scores = compared[0].models["auto"]
    chosen, reported = scores.validation["twin"].value, scores.metrics["twin"].value
    assert chosen != reported and chosen == pytest.approx(reported, rel=0.15)


def test_leavings_too_late_to_be_seen_do_not_lengthen_the_logged_return():
    """Each second a user begins an episode of four clicks, so the last 20 minutes hold a third."""
    user, step = np.divmod(np.arange(4 * 4500), 4)
    columns = {"user": user, "session": user, "item": step, "time": 10**9 + user + step}
    split = find_task("next-item").split(longplay.read_log(pl.DataFrame(columns)), "time", 0)
    logged = Evaluator(Dataset.of(split, RuleSettings()), 0).logged_returns[0]
    assert logged.value == pytest.approx(4, abs=0.01)


def test_own_choices_get_no_twin_unless_it_is_asked_for(chains, tmp_path):
    own = {"recommended": "no"}
    plain, asked = (
        longplay.compare(
            chains, "popular", metrics=metrics, settings=own, out=tmp_path, refit=False
        )
        for metrics in (None, "twin")
    )
    assert not plain.facts.recommended and plain.twin is None and "twin" not in plain.headline
    assert asked.models["popular"].metrics["twin"].value > 0
    assert longplay.open_world(asked.twin).n_items == 40


def test_a_model_that_memorised_noise_earns_no_claim(tmp_path):
    rng, size = np.random.default_rng(0), 6000
    session = (rng.random(size) < 0.1).cumsum()
    columns = {
        "user": session % 30,
        "session": session,
        "item": rng.integers(200, size=size),
        "rating": rng.integers(1, 6, size),
    }
    log = pl.DataFrame(columns | {"time": np.arange(size) * 60, "propensity": 1 / 200})
    settings = {"steps": 300, "batch_size": 256, "gamma": 0, "alpha": 0.02, "dropout": 0}
    verdict = longplay.compare(
        log, "cql,random", settings=settings, out=tmp_path, refit=False
    ).verdict
    assert not verdict.confident and verdict.gain.low < 0
