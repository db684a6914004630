import numpy as np
import polars as pl
import pytest

import longplay
from longplay.storage import migrations

SIZE = 3000
ROW = np.arange(SIZE)


def watches(exponent=1.0, **columns):
    """Sessions of ten, over items whose popularity falls as rank ** -exponent."""
    rng = np.random.default_rng(0)
    chances = np.arange(1.0, 301) ** -exponent
    made = {
        "user": ROW // 10 % 100,
        "item": rng.choice(300, SIZE, p=chances / chances.sum()),
        "time": 1_700_000_000 + 60 * ROW + 7200 * (ROW // 10),
        "watch_time": rng.lognormal(4, 1, SIZE),
    }
    return pl.DataFrame(made | columns)


def rated(ratings, exponent=1.0):
    return watches(exponent, rating=np.resize(ratings, SIZE)).drop("watch_time")


def zeroed(count):
    return watches().with_columns(pl.col("watch_time") * pl.Series(count <= ROW))


@pytest.mark.parametrize(
    ("log", "recommended", "reason"),
    [
        (watches(), False, "times rarer"),
        (zeroed(1), False, "times rarer"),
        (zeroed(600), True, "20% of rows were shown and ignored"),
        (watches(propensity=0.1), True, "propensities"),
        (watches(position=ROW % 10 + 1), True, "positions"),
        (watches(recommended=ROW % 4 == 0), True, "25% of rows are marked"),
        (watches(recommended=False), False, "every row is marked"),
        (rated([2, 3, 4, 5, 5]), False, "times rarer"),
        (rated([1, 2, 2, 4, 5]), True, "60% of ratings are poor"),
        (rated([2, 3, 4, 5, 5], 0), True, "like a feed"),
        (watches(0), True, "like a feed"),
        (watches(0).drop("watch_time"), False, "every row was taken"),
        (watches(0).drop("time"), False, "not come in sessions"),
        (watches(0).with_columns(pl.col("time") // 600 * 600), False, "entered together"),
    ],
)
def test_the_decision_and_its_reason(log, recommended, reason):
    rules = longplay.inspect(log).rules
    assert rules.recommended == recommended and reason in rules.recommended_reason


@pytest.mark.parametrize(
    ("name", "recommended"),
    [
        ("ml-latest-small/ratings.csv", False),
        ("movietweetings-100k/ratings.dat", False),
        ("kuairand-part/log.parquet", True),
    ],
)
def test_public_logs(real, name, recommended):
    assert longplay.inspect(real(name)).rules.recommended == recommended


def test_one_setting_decides_it_for_any_model_and_is_saved(tmp_path):
    longplay.train(watches(), "popular", settings={"recommended": "yes"}, out=tmp_path / "m")
    assert longplay.load(tmp_path / "m").domain.rules.recommended
    settings = {"auto.recommended": "no", "steps": 2, "dim": 4}
    assert not longplay.train(zeroed(600), settings=settings).domain.rules.recommended
    assert not longplay.inspect(zeroed(600), settings={"recommended": "no"}).rules.recommended


def test_a_served_history_says_which_events_were_own_choices():
    model, seen = longplay.train(watches(recommended=ROW % 4 == 0), "popular"), []
    start = model.policy.start
    model.policy.start = lambda histories: seen.append(histories) or start(histories)
    history = {"item": [1, 2, 3], "watch_time": [9, 9, 9], "recommended": [True, False, True]}
    model.recommend(history=pl.DataFrame(history))
    model.recommend(["0"])
    assert seen[0].own.tolist() == [False, True, False]
    assert seen[1].own.tolist() == (ROW % 4 > 0)[ROW // 10 % 100 == 0].tolist()


@pytest.mark.parametrize(
    ("lean", "stated", "recommended"), [(0.7, "auto", True), (0, "auto", False), (0, "yes", True)]
)
def test_an_earlier_auto_keeps_its_own_decision(lean, stated, recommended):
    record = {
        "task": "next-item",
        "model": "auto",
        "settings": {"recommended": stated},
        "rules": {},
    }
    migrations._add_provenance(record, {"policy.lean": np.array([lean])})
    assert record["rules"]["recommended"] == recommended
