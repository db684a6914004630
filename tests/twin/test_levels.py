import numpy as np
import pytest
import torch

from longplay.mdp.feedback import Feedback
from longplay.mdp.histories import Histories
from longplay.mdp.trajectories import Trajectories
from longplay.twin.levels import Levels
from longplay.twin.outcomes import Outcomes

EVENLY = (torch.arange(20_000) + 0.5) / 20_000


def levels_of(values, column, dispersion=0.3, parts=None):
    values = np.asarray(values, np.float32)
    feedback, none = Feedback.describe(values, column), np.zeros(len(values), bool)
    histories = Histories.of([[0] * len(values)])
    histories.feedback[:] = values
    train = Trajectories(histories, feedback, none, none, outcomes=parts)
    return Levels.of(train, Outcomes.of(values, feedback), dispersion), feedback


def drawn(levels, *means):
    return levels.draw(torch.tensor(means).expand(len(EVENLY), -1), EVENLY).numpy()


def test_clicks_are_coins():
    levels, _ = levels_of([0, 0, 1], "click")
    assert set(drawn(levels, 0.2)) == {0, 1}
    assert drawn(levels, 0.2).mean() == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize("size", [0.0, 0.1, 0.5, 0.83, 1.0])
def test_ratings_keep_their_steps_and_the_mean_that_is_asked_for(size):
    levels, _ = levels_of([1, 2, 2, 3.5, 4, 4, 4, 5], "rating")
    assert set(drawn(levels, size)) <= {1, 2, 3.5, 4, 5}
    assert drawn(levels, size).mean() == pytest.approx(1 + 4 * size, abs=0.01)
    assert levels.expected(torch.tensor([size])).item() == pytest.approx(1 + 4 * size, abs=0.01)


@pytest.mark.parametrize("dispersion", [0.1, 0.3])
def test_ratings_vary_as_much_as_one_users_do(dispersion):
    levels, _ = levels_of([1, 2, 3, 4, 5], "rating", dispersion)
    assert drawn(levels, 0.5).var() == pytest.approx(4**2 * dispersion / 4, rel=0.15)


def test_watch_time_keeps_its_tail_and_so_its_mean():
    rng = np.random.default_rng(0)
    seconds = rng.lognormal(3, 1.2, 20_000) * (rng.random(20_000) < 0.4)
    levels, feedback = levels_of(seconds, "watch_time", dispersion=1)
    outcomes, tamed = levels.outcomes, feedback.tamed(seconds[seconds > 0])
    size = float((tamed.mean() - outcomes.low) / (outcomes.high - outcomes.low))
    found = drawn(levels, 0.4, size)
    assert feedback.heavy_tailed and (found == 0).mean() == pytest.approx(0.6, abs=1e-3)
    assert found.mean() == pytest.approx(seconds.mean(), rel=0.03)
    assert np.quantile(found, 0.99) == pytest.approx(np.quantile(seconds, 0.99), rel=0.2)


def test_a_goal_has_its_parts():
    """Half of the visits are taken up, and at a mean size of a quarter, a quarter of those buy."""
    parts = np.array([[0, 0], [1, 0], [1, 0], [1, 1]])
    levels, _ = levels_of(parts @ [1, 4], "goal", parts=parts)
    found = levels.expected(torch.tensor([0.5, 0.25]))
    assert found.tolist() == pytest.approx([0.5 + 4 * 0.125, 0.5, 0.125], abs=1e-3)
