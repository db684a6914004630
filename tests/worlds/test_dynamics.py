import numpy as np
import pytest

import longplay
from longplay.evaluation.online import OnlineTest
from longplay.worlds import dynamics, loggers
from longplay.worlds.names import open_world

ROW = np.zeros(1, np.int64)


@pytest.mark.parametrize("x", [1e-4, 0.3, 1.0, 2.0, 1e4])
def test_the_boost_follows_its_definition(x):
    base, softness = (1.2, 2) if x <= 1 else (5, 3)
    assert dynamics.boost(x) == pytest.approx(base ** np.tanh(-np.log(x) / softness))


def test_the_kernel_follows_the_steps_written_out():
    world = open_world("clickbait")
    people, visits = world.population, world.visit(np.array([7]), np.array([1]))
    mood, trace, fatigue = visits.mood[0].astype(float), np.zeros(1000), 0.0
    bait = np.flatnonzero(people.bait)[0]
    for item in (5, bait, bait, 9, bait, bait):
        world.step(visits, ROW, np.array([item]))
        trace *= 0.9
        trace[item] += 1
        mood *= 1 + people.membership[item] * people.speed[7]
        fatigue = 0.9 * fatigue + 0.1 * people.bait[item]
    boost = np.array([dynamics.boost(x) for x in people.membership @ mood])
    relevance = people.taste[7] * boost * np.maximum(trace - 1, 1) ** -0.15
    expected = (relevance + 0.15 * people.bait) * (1 - 0.5 * fatigue)
    np.testing.assert_allclose(loggers.relevances(people, visits, 0), expected, rtol=1e-3)


def test_mean_ratings_are_within_a_tenth_of_the_papers_simulator():
    runs = [OnlineTest(open_world(f"moody:{n}"), 300).references() for n in range(6)]
    for logger, rating in {"greedy": 4.76, "expert": 4.82, "mixed": 4.30, "random": 4.00}.items():
        assert np.mean([run[logger]["mean_feedback"].value for run in runs]) == pytest.approx(
            rating, abs=0.1
        )


def test_bait_wins_the_step_and_loses_the_session():
    scores = OnlineTest(open_world("clickbait"), 1000).references()
    assert scores["greedy"]["mean_feedback"].value > scores["random"]["mean_feedback"].value
    returns = [scores[name]["return"].value for name in ("greedy", "mixed", "random", "oracle")]
    assert returns == sorted(returns) and returns[-1] > 3 * returns[0]


def test_logged_propensities_are_true():
    world, rows = open_world("moody"), np.arange(6000)
    visits = world.visit(np.zeros(6000, int), rows)
    visits.mood[:] = visits.mood[0]
    rank = np.argsort(np.argsort(-loggers.relevances(world.population, visits, 0)))
    items, propensity = world.pick(visits, rows, "mixed")
    for size, band in ((150, range(150)), (250, range(250)), (100, range(900, 1000))):
        ranks = rank[items[propensity == 1 / size]]
        assert set(ranks) <= set(band) and len(set(ranks)) > 0.98 * size
        assert len(ranks) == pytest.approx(2000, rel=0.08)


def test_a_log_is_seeded_and_reads_back_with_its_episodes():
    log = longplay.simulate("drifting:2", "expert", 5000, seed=1)
    assert log.columns == ["user", "item", "feedback", "time", "episode", "propensity"]
    assert log.head(900).equals(longplay.simulate("drifting:2", "expert", 900, seed=1))
    assert not log.equals(longplay.simulate("drifting:2", "expert", 5000, seed=2))
    found = longplay.inspect(log)
    assert (found.events, found.episodes) == (5000, log["episode"].n_unique())
    assert dict(found.rules) == {
        "episode": "column",
        "reward": "feedback",
        "value_model_reward": "graded",
        "repeats": "not-in-episode",
        "recommended": True,
        "recommended_reason": "it has propensities",
    }


def test_a_world_from_a_file(write):
    world = open_world(write('base = "clickbait"\nitems = 50\n', "world.toml"))
    assert (world.n_items, world.population.bait.sum()) == (50, 15)
    with pytest.raises(longplay.LongplayError, match="Did you mean 'items'"):
        open_world(write("itemz = 50", "world.toml"))
