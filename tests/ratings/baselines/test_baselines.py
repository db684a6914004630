"""Surprise is the oracle."""

import numpy as np
import polars as pl
import pytest
import surprise

import longplay


@pytest.fixture(scope="module")
def data():
    """Half-star ratings with low-rank structure. The test part has new users and items too."""
    rng = np.random.default_rng(0)
    user, item = np.nonzero(rng.random((150, 120)) < 0.45)
    truth = rng.normal(0, 0.6, (150, 3)) @ rng.normal(0, 0.6, (3, 120)) + rng.normal(
        0, 0.4, (150, 1)
    )
    rating = ((3.3 + truth[user, item] + rng.normal(0, 0.4, len(user))) * 2).round().clip(1, 10) / 2
    frame = pl.DataFrame({"user": user, "item": item, "rating": rating}).sample(
        fraction=1, shuffle=True, seed=0
    )
    frame = frame.with_row_index("time").cast({"user": str, "item": str})
    held = (pl.col("time") % 5 == 0) | (pl.col("user") == "3") | (pl.col("item") == "5")
    return frame.filter(~held), frame.filter(held)


def both(data, name, algorithm):
    train, test = data
    table = surprise.Dataset(surprise.Reader(rating_scale=(0.5, 5)))
    algorithm.fit(table.construct_trainset(train.select("user", "item", "rating", "time").rows()))
    theirs = [
        algorithm.predict(user, item).est for user, item in test.select("user", "item").rows()
    ]
    return longplay.train(train, name, task="ratings").predict(test)[
        "prediction"
    ].to_numpy(), np.array(theirs)


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("bias", surprise.BaselineOnly),
        ("knn-basic", surprise.KNNBasic),
        ("knn-means", surprise.KNNWithMeans),
        ("knn-baseline", surprise.KNNBaseline),
        ("slope-one", surprise.SlopeOne),
    ],
)
def test_deterministic_ones_agree_per_prediction(data, name, algorithm):
    np.testing.assert_allclose(*both(data, name, algorithm()), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "algorithm", "tolerance"),
    [
        ("svd", surprise.SVD(random_state=0), 0.02),
        ("svdpp", surprise.SVDpp(random_state=0), 0.02),
        ("nmf", surprise.NMF(random_state=0), 0.02),
        ("co-clustering", surprise.CoClustering(random_state=0), 0.06),
        ("normal", surprise.NormalPredictor(), 0.07),
    ],
)
def test_the_others_agree_in_rmse(data, name, algorithm, tolerance):
    np.random.seed(0)  # Surprise's normal predictor draws from NumPy's global state
    ours, theirs = (
        np.sqrt(((p - data[1]["rating"].to_numpy()) ** 2).mean())
        for p in both(data, name, algorithm)
    )
    assert ours == pytest.approx(theirs, abs=tolerance)


def test_slope_one_with_fractions_by_hand():
    train = pl.DataFrame({"user": list("aab"), "item": list("xyx"), "rating": [1.0, 4.5, 0.5]})
    model = longplay.train(train, "slope-one", task="ratings", settings={"whole_ratings": False})
    assert model.predict(pl.DataFrame({"user": ["b"], "item": ["y"]}))["prediction"][0] == 0.5 + 3.5
