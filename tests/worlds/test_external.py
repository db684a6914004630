import gymnasium
import numpy as np
import polars as pl
import pytest
from gymnasium import spaces

import longplay
from longplay.testing import _world_problems
from longplay.worlds.names import open_world

MODULE = """
import gymnasium

class Feed(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(action), False, False, {}

gymnasium.register("made/Feed-v0", Feed, max_episode_steps=3)
"""


class Shelf(gymnasium.Env):
    """Of items 1 to 9, the even ones are clicked. A user stays for 2 to 5 slates."""

    observation_space = spaces.Discrete(1)

    def __init__(self, action_space, says="info"):
        self.action_space, self.says = action_space, says

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.integers(2, 6)
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.left -= 1
        clicks = np.atleast_1d(action) % 2 == 0
        said = {"name": "shelf", "slate": action, "others": ["a", "b"], "clicks": clicks}
        observation, info = (said if self.says == where else {} for where in ("state", "info"))
        return observation, clicks.sum(), not self.left, False, info


SLATES = spaces.MultiDiscrete([9, 9], start=[1, 1])


@pytest.mark.parametrize(
    "env",
    [
        Shelf(spaces.Discrete(9, start=1)),
        Shelf(spaces.MultiDiscrete([9], start=[1])),
        Shelf(SLATES),
        Shelf(spaces.Box(1, 9, (2,), np.int32), says="state"),
    ],
)
def test_a_model_learns_from_an_environment_and_is_tested_in_it(env):
    log = longplay.simulate(env, events=2000)
    assert (log["feedback"] == log["item"].cast(int) % 2).all()
    assert log["user"].n_unique() == log["episode"].n_unique()
    model = longplay.train(log, "popular", settings={"repeats": "allowed"})
    found, size = longplay.evaluate(model, world=env, episodes=300), np.prod(env.action_space.shape)
    length = found.metrics["length"].value
    assert length == pytest.approx(3.5, abs=0.2)
    assert found.metrics["return"].value == pytest.approx(size * length)
    assert found.references["random"].value == pytest.approx(size * length * 4 / 9, rel=0.1)
    assert list(_world_problems(open_world(env))) == []


def test_rows_share_a_reward_that_is_not_broken_down(caplog):
    log = longplay.simulate(Shelf(SLATES, says=None), events=200)
    clicks = (pl.col("item").cast(int) % 2).mean().over("slate")
    assert log.select((pl.col("feedback") == clicks).all()).item()
    assert caplog.text.count("share it evenly") == 1


def test_an_environment_is_named_by_its_id(tmp_path, monkeypatch):
    (tmp_path / "made_feed.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(longplay.LongplayError, match="MODULE:ID"):
        open_world("gym:made/Feed-v0")
    for name in ("made_feed:made/Feed-v0", "gym:made/Feed-v0"):
        log = longplay.simulate(name, events=600)
        assert log["episode"].value_counts()["count"].max() == 3
    (study := tmp_path / "study.toml").write_text(
        'worlds = ["made_feed:made/Feed-v0"]\nloggers = ["random"]\nevents = [600]\n'
        'models = ["popular"]\nepisodes = 20\nmetrics = ["return"]'
    )
    assert not longplay.study(study, out=tmp_path / "study").failures
    assert open_world("made_feed:Feed").n_items == 4


@pytest.mark.parametrize(
    "space",
    [spaces.Box(0, 1, (3,)), spaces.MultiDiscrete([3, 4]), spaces.MultiDiscrete([2, 2, 2])],
)
def test_other_actions_are_refused(space):
    with pytest.raises(longplay.LongplayError, match="MultiDiscrete"):
        open_world(Shelf(space))
