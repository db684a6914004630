import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import longplay
from longplay import LongplayError
from longplay.datasets.splits import given_split, split_log


def log_of(users, times=None):
    frame = pl.DataFrame({"user": list(users), "item": range(len(users))})
    return longplay.read_log(frame if times is None else frame.with_columns(time=pl.Series(times)))


def sizes(split):
    return split.n_train, split.n_valid, split.n_test


def test_time_is_70_10_20():
    assert sizes(split_log(log_of("a" * 100, range(100)))) == (70, 10, 20)


@given(st.lists(st.integers(0, 30), min_size=30, max_size=90))
def test_equal_times_never_straddle_a_cut(times):
    try:
        split = split_log(log_of("a" * len(times), times))
    except LongplayError:
        assume(False)
    time = split.log.events["time"]
    for cut in (split.n_train, split.n_train + split.n_valid):
        assert time[:cut].max() < time[cut:].min()


def test_last_holds_out_two_events_of_users_with_three():
    split = split_log(log_of("ababaa", range(6)), "last")
    assert split.log.events["item"].to_list() == ["0", "1", "2", "3", "4", "5"]
    assert sizes(split) == (4, 1, 1)


def test_without_times_the_split_is_random_within_each_user(caplog):
    split = split_log(log_of("a" * 10 + "b" * 20))
    assert (split.name, sizes(split)) == ("random", (21, 3, 6))
    assert split.log.events["user"][-6:].sort().to_list() == list("aabbbb")
    assert "no times" in caplog.text


def test_a_given_test_file_is_kept_whole():
    split = given_split(log_of("a" * 16, range(16)), None, log_of("aab", range(20, 23)))
    assert sizes(split) == (14, 2, 3)


@pytest.mark.parametrize("name", ["time", "last"])
def test_too_small(name):
    with pytest.raises(LongplayError, match="too small"):
        split_log(log_of("ab", [1, 2]), name)
