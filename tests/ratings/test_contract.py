"""What every rating model must do."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import longplay
from longplay import LongplayError
from longplay.model.recipes import config_class
from longplay.ratings.names import RATING_MODELS

ONLINE = ["ddpg", "dqn", "supervised", "bias", "svd", "als"]


def quickly(name, log, **options):
    steps = {"steps": 20} if "steps" in config_class(RATING_MODELS.find(name)).model_fields else {}
    return longplay.train(log, name, task="ratings", settings=steps, **options)


def predictions(model, pairs, **options):
    return model.predict(pairs, **options)["prediction"].to_numpy()


@pytest.fixture(scope="module")
def parts(tagged):
    later = tagged[0][1500:1700].with_columns(user=pl.col("user") + 20)  # some are new
    return tagged[0][:1500], later


@pytest.mark.parametrize("name", RATING_MODELS.classes)
def test_predictions_are_in_order_in_range_and_survive_saving(parts, tagged, name, tmp_path):
    model, pairs = quickly(name, parts[0], tags=tagged[1]), parts[1].reverse()
    found = model.predict(pairs)
    assert (
        found["item"].cast(int).equals(pairs["item"])
        and found["prediction"].is_between(0.5, 5).all()
    )
    assert (predictions(model, pairs, rounded=True) % 0.5 == 0).all()
    model.predict(pairs, stream=True)
    assert model.predict(pairs.with_columns(rating=pl.lit("ignored"))).equals(found)
    model.save(tmp_path / "m")
    for stream in (False, True):
        assert longplay.predict(tmp_path / "m", pairs, stream=stream).equals(
            model.predict(pairs, stream=stream)
        )
    listed = model.recommend(["3", "stranger"], k=4)
    assert len(listed) == 8 and not set(listed["item"][:4].cast(int)) & set(
        parts[0].filter(user=3)["item"]
    )


@pytest.mark.parametrize("name", ONLINE)
def test_observing_is_streaming(parts, name):
    model, later = quickly(name, parts[0]), parts[1]
    streamed, frozen = predictions(model, later, stream=True), predictions(model, later)
    assert np.abs(streamed - frozen).max() > 0.1
    for _ in range(2):  # the second time changes nothing
        model.observe(later[:120])
        tolerance = 0.1 if name == "als" else 1e-4  # ALS solves again against the newer biases
        np.testing.assert_allclose(
            predictions(model, later[120:], stream=True), streamed[120:], atol=tolerance
        )


def test_a_model_that_cannot_update_says_so(parts):
    with pytest.raises(LongplayError, match="cannot take in new ratings"):
        quickly("nmf", parts[0]).observe(parts[1])


@settings(max_examples=8)
@given(st.integers(0, 199), st.sampled_from(["ddpg", "als"]), st.booleans())
def test_no_later_rating_or_tag_changes_an_earlier_prediction(parts, tagged, cut, name, stream):
    train, later = parts
    moment = later["time"][cut]
    tags = tagged[1].with_columns(time=10**9 + pl.col("item") * 40, user=pl.col("item") % 60)
    changed_tags = tags.with_columns(
        tag=pl.when(pl.col("time") >= moment).then(pl.lit("war")).otherwise("tag")
    )
    changed = later.with_columns(
        rating=pl.when(pl.col("time") >= moment).then(0.5).otherwise("rating")
    )
    before = predictions(quickly(name, train, tags=tags), later, stream=stream)
    after = predictions(quickly(name, train, tags=changed_tags), changed, stream=stream)
    np.testing.assert_array_equal(after[: cut + 1], before[: cut + 1])


def test_a_pair_from_within_the_log_sees_only_what_came_before(parts):
    model = quickly("supervised", parts[0])
    pairs = parts[0][700:710].with_columns(pl.col("time") - 1)
    before = predictions(model, pairs)
    model.observe(parts[0][800:].with_columns(rating=0.5, time=pl.col("time") + 1))
    np.testing.assert_array_equal(predictions(model, pairs), before)
