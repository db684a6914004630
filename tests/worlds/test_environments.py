import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from longplay.worlds.simulated import WORLDS


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.filterwarnings("error")
def test_the_checker_passes(name):
    check_env(gymnasium.make(f"longplay/{name.capitalize()}-v0").unwrapped)


def test_the_vector_env_resets_on_the_step_after_an_ending():
    envs = gymnasium.make_vec("longplay/Moody-v0", 64)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    over, ends = np.zeros(64, bool), np.zeros(2)
    for _ in range(200):
        actions = envs.action_space.sample()
        observation, reward, terminated, truncated, _ = envs.step(actions)
        assert observation in envs.observation_space
        assert (observation["shown"][:, 0] == np.where(over, -1, actions)).all()
        assert (reward[over] == 0).all() and (reward[~over] >= 2).all()
        assert not (terminated & truncated).any()
        over = terminated | truncated
        ends = ends + np.array([terminated.sum(), truncated.sum()])
    assert ends.all()
