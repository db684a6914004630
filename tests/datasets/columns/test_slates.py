import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import longplay
from longplay import LongplayError
from longplay.datasets.splits import split_log

EVENTS = """user,item,event,time,request_id,rank
a,x,impression,1000000001,r1,2
a,y,impression,1000000001,r1,1
b,x,impression,1000000002,r2,1
a,x,click,1000000005,r1,
a,x,click,1000000006,r1,2
a,z,impression,1000000007,r3,1
a,x,purchase,1000000009,r1,
a,w,click,1000000010,,
"""


def test_a_slates_rows_fold_into_one_event_for_each_item(write):
    log = longplay.read_log(write(EVENTS))
    assert log.events.select("item", "feedback", "slate", "position", "recommended").rows() == [
        ("y", 0, "r1", 0, True),
        ("x", 11, "r1", 1, True),
        ("x", 0, "r2", 0, True),
        ("z", 0, "r3", 0, True),
        ("w", 1, None, None, False),
    ]
    assert log.events["time"][0] == log.events["time"][1]
    assert longplay.inspect(log).slates.model_dump() == {
        "count": 3,
        "implied": False,
        "folded_rows": 3,
    }


@given(st.permutations(EVENTS.splitlines()[1:]))
def test_the_order_of_rows_does_not_matter(rows):
    def read(lines):
        text = "\n".join([EVENTS.splitlines()[0], *lines])
        return longplay.read_log(pl.read_csv(text.encode())).events

    assert read(rows).equals(read(EVENTS.splitlines()[1:]))


def test_na_marks_a_row_that_is_in_no_slate(write):
    text = "user,item,slate,rank,propensity\na,x,s,1,0.5\na,y,NA,NA,NA\na,z,NA,NaN,NaN\n"
    assert longplay.read_log(write(text)).events["recommended"].to_list() == [True, False, False]


def test_a_goal_weighs_columns_or_events(write):
    named = longplay.read_log(write(EVENTS), goal="click=2,purchase=5").events
    assert named["feedback"].to_list() == [0, 7, 0, 0, 2]
    wide = "user,item,Click,purchase,skipped\na,x,1,1,no\na,y,0,,yes\n"
    log = longplay.read_log(write(wide), goal="click=1,purchase=10,skipped=-1")
    assert log.events["feedback"].to_list() == [11, -1] and log.ignored == ()


def test_a_goal_that_nearly_all_events_meet_is_warned_of(chains, caplog):
    longplay.train(chains.with_columns(seen=1), "popular", goal="seen=1")
    assert "100% of events count as liked" in caplog.text


def test_unclicked_rows_that_share_a_time_are_a_slate(worse_on_top, chains, caplog):
    bare = worse_on_top.drop("impression_id", "rank")
    assert longplay.inspect(bare).slates.count == 6000 and "read as a slate" in caplog.text
    assert longplay.inspect(bare, columns="slate=none").slates is None
    assert longplay.inspect(chains.with_columns(pl.col("time") // 1000)).slates is None


def test_slates_numbered_within_sessions_are_kept_apart(write):
    text = "user,session,slate,position,item,click\na,s,1,0,x,1\na,t,1,0,y,0\na,t,1,1,x,0\n"
    assert longplay.inspect(write(text)).slates.count == 2


def test_columns_that_only_look_like_roles(write):
    log = longplay.read_log(write("user,item,position,is_organic\na,x,61000,1\na,y,2.5,0\n"))
    assert log.ignored == ("position",) and log.events["recommended"].to_list() == [False, True]


@pytest.mark.parametrize("split", ["time", "last", "random"])
@pytest.mark.parametrize("timed", [True, False])
def test_splits_keep_slates_whole(worse_on_top, split, timed):
    parts = split_log(longplay.read_log(worse_on_top.drop([] if timed else "time")), split)
    by_slate = parts.log.events.with_columns(part=parts.parts).group_by("slate")
    assert by_slate.agg(pl.col("part").n_unique())["part"].max() == 1


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("user,item,slate,position\na,x,s,1\na,y,s,1\n", {}, "slate 's' has the items 'x' and 'y'"),
        ("user,item,propensity\na,x,0.5\na,y,1.5\n", {}, "line 3.*not a probability"),
        ("user,item,click\na,x,1\n", {"goal": "clik=1"}, "--goal.*'clik'. Did you mean 'click'"),
        ("user,item,click\na,x,1\n", {"goal": "click=much"}, "goal"),
        ("user,item\na,x\n", {"context": "device"}, "'device'"),
        ("user,item,at\na,x,1.5\n", {"columns": "position=at"}, "line 2.*not a position"),
        ("user,item,recommended\na,x,2\n", {}, "neither 0 nor 1"),
        ("user,item\na,x\n", {"users": pl.DataFrame({"user": ["b"], "age": [3]})}, "No user of"),
    ],
)
def test_mistakes_are_named(write, text, options, cause):
    with pytest.raises(LongplayError, match=cause):
        longplay.read_log(write(text), **options)
