from importlib import import_module
from pathlib import Path

import pytest

import longplay

EXAMPLES = Path(__file__).parents[1] / "examples"
MODEL, WORLD = "custom_model:RewardWeighted", "custom_world:ThreeStrikes"


@pytest.fixture(autouse=True)
def in_the_examples_folder(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def test_a_custom_model_learns_in_a_custom_world(tmp_path):
    assert len((EXAMPLES / "custom_model.py").read_text().splitlines()) < 40
    assert longplay.check(MODEL) == longplay.check(WORLD) == []
    log, settings = longplay.simulate(WORLD, "random", 8000), {"beta": 4, "steps": 150}
    result = longplay.compare(
        log, [f"mine={MODEL}", "random"], world=WORLD, settings=settings, out=tmp_path, refit=False
    )
    assert (
        result.models["mine"].metrics["return"].low
        > 5 * result.models["random"].metrics["return"].high
    )
    with pytest.raises(longplay.LongplayError, match="loading would run its module"):
        longplay.load(result.verdict.file)
    assert len(longplay.recommend(result.verdict.file, "0", k=3, model=MODEL)) == 3


def test_a_stable_baselines_agent_is_scored_here():
    models = import_module("sb3_agent").main().models
    assert (
        models["ppo"].metrics["mean_feedback"].value
        > models["random"].metrics["mean_feedback"].value
    )
