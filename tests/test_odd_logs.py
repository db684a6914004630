"""Tiny and lopsided logs give a result or a clear error, never a traceback or a failed model."""

import math
import re
from functools import partial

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
ITEMS = pl.DataFrame({"item": np.arange(20), "genre": ["calm", "loud"] * 10})
#: The only errors allowed, by log and by task or model. A log of one time cannot be split, either.
REFUSED = {
    ("no times or feedback", "ratings"): "has no ratings",
    ("huge amounts", "nmf"): "needs ratings of 0 or more",
}
ONE_TIME = ("one event", "one moment")


def non_finite(value, where="result"):
    """The places of NaN and infinity. In JSON they would be null, like any absent value."""
    if isinstance(value, dict | list | tuple):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return [place for key, each in pairs for place in non_finite(each, f"{where}/{key}")]
    if isinstance(value, str):
        return [where] * bool(re.search(r"\b(nan|inf)\b", value, re.IGNORECASE))
    return [where] * (isinstance(value, float) and not math.isfinite(value))


def test_nan_is_found_in_numbers_and_in_text():
    found = non_finite({"a": [1.0, math.nan], "b": "a gain of +nan", "c": "infer", "d": None})
    assert found == ["result/a/1", "result/b"]


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("table", [NEXT_ITEM_MODELS, RATING_MODELS], ids=lambda table: table.task)
def test_every_model_trains_recommends_and_explains(log, table):
    for name in table.classes:
        settings = SMALL if getattr(table.find(name), "budgeted", False) else {}
        items = ITEMS if name == "content" else None
        train = partial(
            longplay.train, LOGS[log], name, task=table.task, settings=settings, items=items
        )
        if cause := REFUSED.get((log, table.task)) or REFUSED.get((log, name)):
            with pytest.raises(LongplayError, match=cause):
                train()
            continue
        model = train()
        lists = model.recommend(["0", "new"])
        assert lists["score"].is_finite().all() and "new" in lists["user"], name
        for user in lists["user"].unique():
            assert non_finite(model.explain(user).model_dump()) == [], name
        if table is RATING_MODELS:
            assert model.predict(LOGS[log].head(0)).is_empty()


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize(
    ("task", "models"), [("next-item", "auto,ease,random"), ("ratings", "ddpg,als")]
)
def test_compare_ends_with_every_model_scored(log, task, models, tmp_path):
    compare = partial(longplay.compare, LOGS[log], models, task=task, settings=SMALL, out=tmp_path)
    if cause := "too small" if log in ONE_TIME else REFUSED.get((log, task)):
        with pytest.raises(LongplayError, match=cause):
            compare()
        return
    result = compare()
    assert [model.error for model in result.models.values() if model.error] == []
    assert non_finite(result.model_dump()) == []


@pytest.mark.parametrize("name", ["one event", "one-event users", "no clicks"])
def test_the_default_model_stops_by_itself(name):
    assert len(longplay.train(LOGS[name], settings={"batch_size": 32}).recommend("new", k=1)) == 1
