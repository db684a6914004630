import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError


def fitted(name, shape, **settings):
    """A random table of ratings (0 where there is none), and the model's scores for its rows."""
    rng = np.random.default_rng(0)
    table = rng.integers(1, 6, shape) * (rng.random(shape) < 0.5)
    table[0], table[:, 0] = rng.integers(1, 6, shape[1]), 3  # so that ids come in order
    user, item = np.nonzero(table)
    model = longplay.train(
        pl.DataFrame({"user": user, "item": item, "rating": table[user, item]}),
        name,
        settings=settings,
    )
    return (
        table,
        model.policy,
        model.policy.scores(model.policy.start(model.users.of_tables()[1])),
    )


def cosines(rows):
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
    return (unit @ unit.T).clip(0)


def centred(rows):
    return (rows - rows.sum(1, keepdims=True) / (rows > 0).sum(1, keepdims=True)) * (rows > 0)


@pytest.mark.parametrize("shape", [(30, 12), (12, 30), (700, 600)])
def test_ease_is_its_closed_form_whichever_side_is_inverted(shape):
    table, _, scores = fitted("ease", shape, reg=50)
    x = (table > 0) * 1.0
    inverse = np.linalg.inv(x.T @ x + 50 * np.eye(shape[1]))
    np.testing.assert_allclose(
        scores, x @ (np.eye(shape[1]) - inverse / inverse.diagonal()), atol=2e-3
    )


@pytest.mark.parametrize("similarity", ["cosine", "pearson"])
def test_neighbours_against_dense_arithmetic(similarity):
    table, _, by_items = fitted("item-knn", (20, 15), similarity=similarity)
    had, view = (table > 0) * 1.0, centred if similarity == "pearson" else np.sign
    np.testing.assert_allclose(
        by_items, had @ (cosines(view(table.T)) * (1 - np.eye(15))), atol=1e-4
    )
    _, _, by_users = fitted("user-knn", (20, 15), similarity=similarity)
    np.testing.assert_allclose(by_users, cosines(view(table)) @ had, atol=1e-4)


def test_item_knn_keeps_only_the_nearest():
    table, policy, _ = fitted("item-knn", (20, 15), k=3)
    nearest = np.sort(cosines(np.sign(table.T)) * (1 - np.eye(15)))[:, -3:]
    np.testing.assert_allclose(
        np.sort(policy.learned["similar"].toarray())[:, -3:], nearest, atol=1e-5
    )
    assert policy.learned["similar"].nnz == 45


@pytest.mark.parametrize(("name", "absent"), [("als", 0), ("implicit-als", 0.2)])
def test_als_reaches_a_stationary_point_of_its_objective(name, absent):
    table, policy, scores = fitted(name, (30, 20), factors=3, reg=0.3, epochs=150)
    items, wanted = policy.learned["items"], table if name == "als" else table > 0
    users = scores @ np.linalg.pinv(items.T)
    pull = (wanted - scores) * (table > 0) - absent * scores
    np.testing.assert_allclose(pull @ items, 0.3 * users, atol=0.01)
    np.testing.assert_allclose(pull.T @ users, 0.3 * items, atol=0.03)


def test_svd_is_the_best_low_rank_table():
    table, _, scores = fitted("svd", (30, 20), factors=3)
    u, s, v = np.linalg.svd(table)
    np.testing.assert_allclose(scores, u[:, :3] * s[:3] @ v[:3], atol=1e-2)


@pytest.mark.parametrize("name", ["content", "bc", "auto"])
def test_an_item_with_no_events_is_recommended_by_its_features(name):
    rng, genres = np.random.default_rng(0), ["jazz", "folk", "punk"]
    items = pl.DataFrame({"item": range(153), "genre": genres * 51})
    user = np.repeat(np.arange(90), 8)
    log = pl.DataFrame(
        {"user": user, "item": rng.integers(50, size=720) * 3 + user % 3, "rating": 5}
    )
    settings = {} if name == "content" else {"steps": 100, "batch_size": 256}
    model = longplay.train(log, name, items=items, settings=settings)
    assert model.recommend([0, 1, 2], k=1, allow=[150, 151, 152])["item"].to_list() == [
        "150",
        "151",
        "152",
    ]


def test_models_that_cannot_run_say_why(chains, monkeypatch):
    with pytest.raises(LongplayError, match="--items or --tags"):
        longplay.train(chains, "content")
    monkeypatch.setattr("longplay.policies.ease.MOST_WEIGHTS", 100)
    with pytest.raises(LongplayError, match="--min-events"):
        longplay.train(chains, "ease")
