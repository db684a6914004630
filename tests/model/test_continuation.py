import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError
from longplay.server.journal import Journal


def ring(users, first, length, start):
    rows = [
        (u, f"n{(first + step) % 12}", 5.0, start + 60 * step)
        for u in users
        for step in range(length)
    ]
    return pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row")


@pytest.mark.parametrize("name", ["bc", "auto", "ease"])
def test_new_users_and_items_are_learned_and_the_old_are_kept(chains, name, tmp_path):
    old = longplay.train(
        chains,
        name,
        out=tmp_path / "old",
        settings={} if name == "ease" else {"steps": 600, "batch_size": 256},
    )
    newer = pl.concat([chains.tail(50), *(ring([f"v{n}"], n, 8, 2 * 10**9) for n in range(36))])
    model = longplay.train(newer, from_=tmp_path / "old", out=tmp_path / "old")
    assert model.card.origin.stored_events == len(chains) + 36 * 8
    assert (model.card.n_users, model.card.n_items) == (96, 52)
    assert name == "ease" or model.card.fit.transitions < old.card.fit.transitions / 5

    def following(items, ratings):
        history = pl.DataFrame({"item": items, "rating": ratings})
        return longplay.recommend(tmp_path / "old", history=history, k=2)["item"].to_list()

    assert "n5" in following(["n2", "n3", "n4"], [5, 5, 5])
    assert "i8" in following(["i5", "i6", "i7"], [2, 5, 2])


def test_slates_context_and_the_goal_carry_over(shop):
    _, events, users = shop
    reading = {"users": users, "context": "device", "goal": "click=1,purchase=4"}
    cut = events["time"][12_000]
    old = longplay.train(events.filter(pl.col("time") < cut), settings={"steps": 20}, **reading)
    newer = events.with_columns(
        pl.when(pl.col("time") < cut).then("device").otherwise(pl.lit("tv"))
    )
    model, whole = longplay.train(newer, from_=old), longplay.train(newer, "popular", **reading)
    assert model.events.decode(np.arange(120))["item"].equals(
        whole.events.decode(np.arange(120))["item"]
    )
    for name in ("feedback", "leads", "position", "own", "outcomes"):
        np.testing.assert_equal(getattr(model.events, name), getattr(whole.events, name))
    assert model.card.rules.context_features[0].values == (
        *old.card.rules.context_features[0].values,
        "tv",
    )
    assert (
        longplay.train(newer, from_=model, settings={"steps": 3, "dim": 64}).card.fit.curve[-1].step
        == 3
    )
    with pytest.raises(LongplayError, match="all its settings but steps"):
        longplay.train(newer, from_=model, settings={"dim": 8})
    with pytest.raises(LongplayError, match="keeps a model's attributes"):
        longplay.train(newer, from_=old, context="device,click")


def test_retired_items_stay_retired(chains, tmp_path):
    model = longplay.train(chains.head(1000), "popular")
    best = model.recommend("new", k=2)["item"].to_list()
    longplay.train(None, from_=model, retire=",".join(best), out=tmp_path / "m")
    later = longplay.train(chains, from_=tmp_path / "m")
    listed = later.recommend("new", k=100)["item"]
    assert len(listed) == 38 and not listed.is_in(best).any()
    assert later.recommend("new", allow=best).is_empty()


def test_a_rating_model_takes_newer_ratings(chains):
    old = longplay.train(chains.head(1000), "bias", task="ratings")
    pairs = chains.select("user", "item").tail(5)
    whole = longplay.train(chains, "bias", task="ratings").predict(pairs)["prediction"]
    np.testing.assert_allclose(
        longplay.train(chains, from_=old).predict(pairs)["prediction"], whole, atol=1e-4
    )


def served(path, rows, start=2 * 10**9):
    """A server's log of (user, the picks, the one that was clicked or None)."""
    journal = Journal(path)
    for number, (user, items, clicked) in enumerate(rows):
        shown = {"items": items, "propensity": 0.5, "time": (start + 60 * number) * 10**9}
        journal.decision(decision=str(number), user=user, **shown, kind="none")
        if clicked:
            journal.feedback(str(number), clicked, 1)
    return path


@pytest.fixture(scope="module")
def clicks():
    """A log without feedback, in which `rare` is hardly ever taken."""
    rng = np.random.default_rng(0)
    item = ["rare", *map(str, rng.integers(30, size=2999))]
    columns = {"user": rng.integers(100, size=3000), "time": 10**9 + 600 * np.arange(3000)}
    return pl.DataFrame(columns | {"item": item})


@pytest.mark.parametrize("name", ["auto", "bc", "ease"])
def test_a_pick_that_everyone_ignores_is_not_promoted(clicks, name, tmp_path):
    rows = [(str(n % 100), ["rare", "3"], "3" if n % 50 == 0 else None) for n in range(400)]
    rows += [(str(n % 100), [str(n % 30)], str(n % 30) if n % 7 < 2 else None) for n in range(400)]
    settings = {} if name == "ease" else {"steps": 300, "batch_size": 256, "dim": 16, "hidden": 32}
    settings |= {"simulator_steps": 60} if name == "auto" else {}
    model = longplay.train(clicks, name, settings=settings)
    for number, part in enumerate((rows[::2], rows[1::2])):  # afresh, and then going on
        log = served(tmp_path / f"{number}.jsonl", part, 2 * 10**9 + number * 10**6)
        model = longplay.train(log, from_=model)
        assert model.card.rules.feedback.kind == "click"
        assert "rare" not in model.recommend(["new", "1", "2"], k=5)["item"]
    later = longplay.train(clicks.head(9).with_columns(time=3 * 10**9), from_=model)
    assert later.events.own.sum() == model.events.own.sum() + 9


def test_ignored_picks_are_no_ratings_of_a_model_that_goes_on(chains, tmp_path):
    old = longplay.train(chains, "popular")
    item = old.recommend("new", k=100)["item"][-1]
    new = longplay.train(served(tmp_path / "log", [("u", [item], None)] * 500), from_=old)
    assert new.recommend("new", k=100).equals(old.recommend("new", k=100))


def test_a_model_without_feedback_is_judged_by_the_clicks_that_it_got(clicks, tmp_path):
    model = longplay.train(clicks, "popular", settings={"repeats": "allowed"})
    top = model.recommend("new", k=1)["item"][0]
    rows = [(str(n), [top, "rare"], [top, None, "rare", None][n % 4]) for n in range(200)]
    rows += [(str(n), ["rare"], None) for n in range(200)]
    found = longplay.evaluate(model, served(tmp_path / "log", rows), metrics="snips,dm,dr")
    assert found.metrics["snips"].value == 0.25 and not found.support.estimated_propensities
    assert "one feedback" in found.metrics["dm"].reason and found.metrics["dr"].value is None


@pytest.mark.parametrize("stated", ["auto", "no"])
def test_traffic_turns_own_choices_into_a_mixed_log_unless_that_was_set(clicks, stated, tmp_path):
    rated = clicks.with_columns(rating=pl.int_range(pl.len()) % 3 + 3)
    settings = {"recommended": stated}
    model = longplay.train(rated, settings=settings | {"steps": 20, "dim": 8})
    model = longplay.train(rated.head(9).with_columns(time=15 * 10**8), from_=model)
    assert not model.card.rules.recommended and model.events.own is None
    rows = [(str(n % 100), [str(n % 30)], None) for n in range(200)]
    model = longplay.train(served(tmp_path / "log", rows), from_=model, settings=settings)
    assert model.domain.rules.recommended == (stated == "auto")
    if stated == "auto":
        model = longplay.train(rated.head(9).with_columns(time=3 * 10**9), from_=model)
        assert (model.events.own.sum(), (~model.events.own).sum()) == (3018, 200)


def test_a_corrected_rating_takes_the_stored_ones_place(chains):
    old = longplay.train(chains, "popular")
    new = longplay.train(chains.head(1).with_columns(rating=1.5), from_=old)
    assert len(new.events) == len(old.events)
    assert new.events.feedback[new.events.feedback != old.events.feedback].tolist() == [1.5]


def test_a_forgotten_user_is_nowhere_in_the_file(chains, tmp_path):
    log = chains.with_columns(pl.col("user").replace("u1", "someone"))
    users = log.select("user").unique().with_columns(age=pl.int_range(pl.len()) % 3)
    longplay.train(log, "bc", users=users, settings={"steps": 2}, out=(file := tmp_path / "m"))
    assert b"someone" in file.read_bytes()
    (tmp_path / "users.txt").write_text("someone\nnobody\n")
    longplay.train(None, from_=file, forget=tmp_path / "users.txt", out=file)
    assert b"someone" not in file.read_bytes() and longplay.load(file).card.n_users == 59
    assert longplay.train(log, from_=file, forget="someone,u2").card.n_users == 58
