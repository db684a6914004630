import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import longplay
from longplay.ratings.environment import RatingsEnv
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


@pytest.mark.parametrize("name", ["Moody", "Shop"])
def test_a_reset_mask_restarts_only_the_chosen_episodes(name):
    masked, untouched = (gymnasium.make_vec(f"longplay/{name}-v0", 16) for _ in range(2))
    masked.action_space.seed(0)
    first, second = masked.action_space.sample(), masked.action_space.sample()
    for envs in (masked, untouched):
        envs.reset(seed=0)
        before, _, terminated, truncated, _ = envs.step(first)
    mask = (np.arange(16) % 3 == 0) | terminated | truncated
    after, _ = masked.reset(options={"reset_mask": mask})
    assert (after["shown"][mask] == -1).all() and (after["feedback"][mask] == 0).all()
    assert all((after[part][~mask] == before[part][~mask]).all() for part in before)
    (seen, reward, *_), (_, expected, *_) = masked.step(second), untouched.step(second)
    assert (reward[~mask] == expected[~mask]).all() and expected[~mask].any()
    assert (seen["shown"][:, 0] >= 0).all()  # no episode is reset a second time


def test_a_bad_reset_mask_is_refused():
    envs = gymnasium.make_vec("longplay/Moody-v0", 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    for mask in (np.array([0, 1]), np.array([True])):
        with pytest.raises(ValueError, match="2 booleans"):
            envs.reset(options={"reset_mask": mask})


def test_render_mode_can_be_none_and_nothing_else(chains):
    log = longplay.read_log(chains)
    for make in (
        lambda **given: gymnasium.make("longplay/Moody-v0", **given),
        lambda **given: gymnasium.make_vec("longplay/Moody-v0", 2, **given),
        lambda **given: RatingsEnv(log, **given),
    ):
        assert make(render_mode=None).render_mode is None
    with pytest.raises(ValueError, match="draws nothing"):
        gymnasium.make_vec("longplay/Moody-v0", 2, render_mode="human")
