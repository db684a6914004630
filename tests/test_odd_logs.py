"""Tiny and lopsided logs give a result or a clear error, never a traceback or a failed model."""

import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.names import RATING_MODELS

SMALL = {"steps": 3, "batch_size": 32}


def random_log(size, users, items, **columns):
    rng = np.random.default_rng(0)
    drawn = {"user": rng.integers(users, size=size), "item": rng.integers(items, size=size)}
    return pl.DataFrame(
        drawn
        | {"rating": rng.integers(1, 6, size), "time": 10**9 + np.arange(size) * 500}
        | columns
    )


LOGS = {
    "one event": random_log(1, 1, 1),
    "one item": random_log(300, 9, 1),
    "one user": random_log(300, 1, 20),
    "one-event users": random_log(300, 1, 20, user=np.arange(300), propensity=0.05),
    "constant ratings": random_log(300, 9, 20, rating=3),
    "no clicks": random_log(300, 9, 20, rating=0),
    "no times or feedback": random_log(300, 9, 400).drop("time", "rating"),
    "one moment": random_log(300, 9, 20, time=5, session=np.arange(300) // 4),
    "huge amounts": random_log(300, 9, 20, rating=np.arange(300.0) ** 5 - 5).rename(
        {"rating": "revenue"}
    ),
}


def or_clear_error(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except LongplayError as error:
        assert "NaN" not in str(error)


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
@pytest.mark.parametrize("table", [NEXT_ITEM_MODELS, RATING_MODELS], ids=lambda table: table.task)
def test_every_model_trains_recommends_and_explains(log, table):
    for name in table.classes:
        settings = SMALL if getattr(table.find(name), "budgeted", False) else {}
        if model := or_clear_error(longplay.train, log, name, task=table.task, settings=settings):
            assert model.recommend(["0", "new"])["score"].is_finite().all(), name
            or_clear_error(model.explain, "0")
            if table is RATING_MODELS:
                assert model.predict(log.head(0)).is_empty()


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
@pytest.mark.parametrize(
    ("task", "models"), [("next-item", "auto,ease,random"), ("ratings", "ddpg,als")]
)
def test_compare_ends_with_every_model_scored(log, task, models, tmp_path):
    if result := or_clear_error(
        longplay.compare, log, models, task=task, settings=SMALL, out=tmp_path
    ):
        assert [model.error for model in result.models.values() if model.error] == []
        assert "NaN" not in result.model_dump_json() and " nan" not in " ".join(
            result.verdict.reasons
        )


@pytest.mark.parametrize("name", ["one event", "one-event users", "no clicks"])
def test_the_default_model_stops_by_itself(name):
    assert len(longplay.train(LOGS[name], settings={"batch_size": 32}).recommend("new", k=1)) == 1
