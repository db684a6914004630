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
