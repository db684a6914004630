import polars as pl
import pytest

import longplay
from longplay import LongplayError


def events(text):
    """Events written as user:item:minute."""
    rows = [word.split(":") for word in text.split()]
    frame = pl.DataFrame(rows, ["user", "item", "time"], orient="row")
    return frame.with_columns(pl.col("time").cast(int) * 60)


LOG = events("7:a:0 7:b:1 7:c:2 8:a:3 8:b:4 8:d:5 8:c:6 9:a:7")


def items(model, *args, **kwargs):
    return "".join(model.recommend(*args, **kwargs)["item"])


def test_lists_leave_out_what_was_seen_even_if_nothing_is_left(caplog):
    model = longplay.train(LOG, "popular")
    assert model.recommend(7).rows() == [("7", 1, "d", 1.0)]
    assert model.recommend("8").is_empty()
    assert items(model, "007", k=1) == "a" and "Unknown user '007'" in caplog.text
    assert items(model, "9", allow=["d", "a"]) == "d"


def test_a_history_follows_the_stored_one_less_the_overlap():
    model = longplay.train(LOG, "recent", settings={"repeats": "not-in-episode"})
    assert items(model, "7") == "cbad"  # a new episode, so nothing is barred
    assert items(model, history=events("7:c:2 7:d:3")) == ""  # the stored episode goes on
    assert items(model, history=events("7:c:2 7:d:3").drop("time")) == ""
    assert items(model, history=events("7:d:900")) == "cba"
    assert items(model, history=events("7:d:900").drop("time")) == "cba"
    assert items(model, history=events("new:d:0 new:unheard:1"), k=1) == "a"


def test_an_overlap_is_not_counted_twice(chains):
    model = longplay.train(chains, "bc", settings={"steps": 5})
    own = chains.filter(user="u3")
    for history in (own, own.tail(3), own.tail(3).drop("time")):
        assert model.recommend(history=history).equals(model.recommend("u3"))


def test_a_session_id_is_not_taken_for_a_user():
    model = longplay.train(LOG, "popular")
    assert len(items(model, history=pl.DataFrame({"session": ["8"], "item": ["a"]}))) == 3


def test_only_events_that_the_model_does_not_hold_are_queries():
    model = longplay.train(LOG, "popular")
    with pytest.raises(LongplayError, match="already holds every event"):
        longplay.evaluate(model, LOG)
    for log in (events("7:d:50"), pl.concat([LOG, events("7:d:50")])):
        result = longplay.evaluate(model, log)
        assert (result.held_out.events, result.metrics["ndcg@10"].value) == (1, 1.0)


def test_later_files_are_read_by_the_same_columns():
    renamed = LOG.rename({"user": "who", "item": "what"})
    model = longplay.train(renamed, "popular", columns={"user": "who", "item": "what"})
    assert items(model, history=renamed.filter(who="7")) == "d"
