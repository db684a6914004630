import pytest

import longplay
from longplay import LongplayError

MOMENT = 1_584_198_000  # 2020-03-14 15:00:00 UTC


def read(write, *values, **options):
    rows = "".join(f'a,b,"{value}"\n' for value in values)
    return longplay.read_log(write("user,item,time\n" + rows), **options).events["time"].to_list()


@pytest.mark.parametrize(
    "value",
    [
        *(MOMENT * 10**power for power in (0, 3, 6, 9)),
        f"{MOMENT}.0",
        f"{MOMENT:,}",
        f"{MOMENT:,}".replace(",", "."),
        "2020-03-14T15:00:00Z",
        "2020-03-14 15:00:00",
        "2020-03-14 15:00",
        "2020-03-14T17:00:00.000+02:00",
        "2020-03-14 15:00:00 UTC",
        "14/03/2020 15:00",
        "3/14/2020 3:00:00 PM",
        "3/14/20 15:00",
        "14.03.2020 15:00:00",
        "14 Mar 2020 15:00",
        "March 14, 2020 3:00 PM",
        "20200314150000",
        "2020-03-14 10:00:00 EST",
        "2020-03-14 11:00 EDT",
        "2020-03-14 17:00:00 UTC+02:00",
        "Sat Mar 14 2020 11:00:00 GMT-0400 (Eastern Daylight Time)",
        "3/14/2020 8:00:00 AM PDT",
        "2020-03-14 23:00:00 +0800 CST",
        "Sat Mar 14 16:00:00 CET 2020",
        "Sat Mar 14 15:00:00 +0000 2020",
    ],
)
def test_usual_spellings_of_one_moment(write, value):
    assert read(write, value) == [MOMENT * 10**9]


def test_times_keep_all_64_bits(write):
    assert read(write, MOMENT * 10**9 + 2, MOMENT * 10**9 + 1) == [
        MOMENT * 10**9 + n for n in (1, 2)
    ]


def test_day_and_month_are_not_guessed(write):
    with pytest.raises(LongplayError, match="--time-format"):
        read(write, "01/02/2020", "03/02/2020")
    assert read(write, "01/02/1970", time_format="%m/%d/%Y") == [86_400 * 10**9]
    assert read(write, "02/01/1970", "13/01/1970")[0] == 86_400 * 10**9


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(write):
    with pytest.raises(LongplayError, match="--time-format excel"):
        read(write, "43904.625")
    assert read(write, "43904.625", time_format="excel") == [MOMENT * 10**9]
    assert read(write, "43904", time_format="seconds") == [43_904 * 10**9]


@pytest.mark.parametrize("powers", [(3, 3, 0), (0, 0, 3), (0, 3, 6, 9)])
def test_each_time_is_read_in_its_own_unit(write, powers):
    values = [(MOMENT + n) * 10**power for n, power in enumerate(powers)]
    assert read(write, *values) == [(MOMENT + n) * 10**9 for n in range(len(powers))]


def test_a_number_that_is_no_date_among_dates_is_named(write):
    with pytest.raises(LongplayError, match=r"line 12: '15841' .* not in the same unit"):
        read(write, *range(MOMENT, MOMENT + 10), 15841)


def test_a_clock_that_counts_from_zero_keeps_one_unit(write):
    values = range(0, 3 * 10**10, 10**9)
    assert read(write, *values) == [value * 10**6 for value in values]


@pytest.mark.parametrize(
    ("time", "never"),
    [
        (MOMENT, 0),
        (MOMENT, -1),
        (MOMENT, "NULL"),
        ("2020-03-14 15:00:00", "NULL"),
        ("2020-03-14 15:00:00", "0000-00-00 00:00:00"),
        ("2020-03-14T15:00:00Z", "0001-01-01T00:00:00Z"),
    ],
)
def test_a_time_that_was_never_set_is_missing(write, time, never):
    assert read(write, time, never) == read(write, *[never] * 12, time) == [MOMENT * 10**9]


def test_zones_change_with_summer_time(write):
    times = read(write, "2020-03-07 09:00:00 CST", "2020-03-14 10:00:00 CDT")
    assert times == [(MOMENT - 7 * 86_400) * 10**9, MOMENT * 10**9]
    assert (
        read(write, "2020-03-14 15:00:00 GMT", "2020-03-14 16:00:01 BST")[1] == (MOMENT + 1) * 10**9
    )


def test_a_zone_with_several_meanings_is_asked_about(write):
    with pytest.raises(LongplayError, match=r"line 2.*--time-format IST=\+00:00"):
        read(write, "2020-03-14 20:30:00 IST")
    assert read(write, "2020-03-14 20:30:00 IST", time_format="IST=+05:30") == [MOMENT * 10**9]


@pytest.mark.parametrize("pattern", ["%d/%m/%Y %H:%M %Z", "%d/%m/%Y %H:%M %#z"])
def test_a_stated_format_does_not_pass_over_the_zone(write, pattern):
    times = read(write, "14/03/2020 10:00 EST", "14/03/2020 15:01 UTC", time_format=pattern)
    assert times == [MOMENT * 10**9, (MOMENT + 60) * 10**9]
