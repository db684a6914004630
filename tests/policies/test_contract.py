"""What every model must do."""

from dataclasses import replace

import numpy as np
import pytest

import longplay
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Policy, scores_along, step_along
from longplay.model.recipes import config_class
from longplay.policies.names import NEXT_ITEM_MODELS

MODELS = NEXT_ITEM_MODELS.classes
ENCODERS = ["window", "drr", "attention", "gru"]
CASES = [(name, {}) for name in MODELS] + [("cql", {"encoder": name}) for name in ENCODERS]


def quickly(log, name, seed=0, **settings):
    small = {"steps": 12, "batch_size": 64, "memory": 6, "sampled_items": 16}
    fields = config_class(NEXT_ITEM_MODELS.find(name)).model_fields
    settings |= {key: value for key, value in small.items() if key in fields}
    return longplay.train(log, name, settings=settings, seed=seed)


@pytest.fixture(
    scope="module", params=CASES, ids=lambda case: "-".join([case[0], *case[1].values()])
)
def model(request, chains):
    return quickly(chains, request.param[0], **request.param[1])


@pytest.fixture
def histories():
    """Known and unknown users, with long, short and empty histories of several episodes."""
    rng = np.random.default_rng(0)
    made = Histories.of([rng.integers(40, size=size) for size in (9, 0, 80, 1, 20)])
    size = len(made.item)
    return replace(
        made,
        user=np.array([3, -1, 0, -1, -1]),
        feedback=rng.integers(1, 6, size).astype(np.float32),
        starts=made.starts | (rng.random(size) < 0.1),
    )


def assert_close(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-3, atol=2e-4)


def along(function, policy, histories):
    scores = np.full((len(histories.item), 40), np.nan)
    for events, part in function(policy, histories, np.arange(len(scores)), 40):
        scores[events] = part
    return scores


def test_batched_stepped_and_restarted_scores_agree(model, histories):
    policy = model.policy
    assert isinstance(policy, Policy)
    histories.item[[4, 5, 30]] = 77  # unknown to the model
    restarted = policy.scores(policy.start(histories.before(np.arange(110)).known(40)))
    assert np.isfinite(restarted).all()
    assert_close(along(scores_along, policy, histories), restarted)
    assert_close(along(step_along, policy, histories), restarted)


def test_scores_do_not_depend_on_the_batchs_size_or_order(model, histories):
    policy, order = model.policy, np.array([4, 2, 2, 0, 1, 3])
    state = policy.start(histories)
    together = policy.scores(state)
    assert_close(policy.scores(policy.start(histories[order])), together[order])
    assert_close(policy.scores(state[order]), together[order])
    for row in range(5):
        assert_close(policy.scores(policy.start(histories[row : row + 1]))[0], together[row])


def test_a_later_event_changes_no_earlier_score(model, histories):
    before = along(scores_along, model.policy, histories)
    histories.item[50], histories.feedback[50] = (histories.item[50] + 1) % 40, 0.5
    assert_close(along(scores_along, model.policy, histories)[:51], before[:51])


def test_observing_leaves_the_old_state_valid(model, histories):
    state = model.policy.start(histories)
    before = model.policy.scores(state).copy()
    model.policy.observe(state, np.arange(5), np.full(5, 5, np.float32))
    np.testing.assert_array_equal(model.policy.scores(state), before)


def test_saving_changes_nothing(model, tmp_path):
    model.save(tmp_path / "model.longplay")
    loaded = longplay.load(tmp_path / "model.longplay")
    assert loaded.card == model.card
    assert loaded.recommend().equals(model.recommend())


@pytest.mark.parametrize("name", MODELS)
def test_the_same_seed_gives_the_same_model(chains, name):
    first, second = (quickly(chains, name, seed=3).recommend() for _ in range(2))
    assert first.equals(second)
