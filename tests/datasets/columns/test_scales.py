import numpy as np
import polars as pl
import pytest

from longplay.datasets.columns.scales import Histogram, without_non_ratings
from longplay.datasets.files.table import ROW, Table

RNG = np.random.default_rng(0)
STARS = [1, 2, 3, 4, 5] * 40
TENS = list(range(1, 11)) * 20


def counted(counts):
    return np.repeat(list(counts), list(counts.values())).tolist()


def blanked(values, column="rating", **options):
    cells = pl.Series(values, dtype=pl.Float64)
    frame = pl.DataFrame({column: cells, ROW: np.arange(len(cells)) + 2})
    read = without_non_ratings(Table(frame, "log.csv", separator=","), column, cells, **options)
    return sorted(set(cells.filter(read.is_null())))


@pytest.mark.parametrize(
    ("ratings", "strays"),
    [
        (STARS, [6]),
        (STARS, [6, 7]),
        (STARS, [10]),
        (STARS, [45]),
        (STARS, [-1] * 60),
        (STARS, [9] * 30),
        (STARS, [99] * 300),
        (STARS, [-99, -1, 6, 255, 999]),
        ([0, *STARS], [-1] * 9),
        ([1, 2, 3] * 60, [4]),
        (list(range(1, 8)) * 30, [8]),
        (TENS, [11]),
        (TENS, [-1] * 50),
        ([rung / 2 for rung in TENS], [5.5]),
        (list(range(101)) * 3, [999] * 20),
        (list(range(101)) * 3, [101]),
        ([-2, -1, 0, 1, 2] * 40, [-99, 3]),
        (RNG.uniform(-10, 10, 300).round(2).tolist(), [99] * 500),
    ],
)
def test_strays_and_codes_for_no_answer_are_no_ratings(ratings, strays):
    assert blanked(ratings + strays) == sorted(set(strays))


@pytest.mark.parametrize(
    "ratings",
    [
        counted({1: 50, 2: 50, 3: 50, 4: 50, 5: 1}),  # a top that is hard to get
        counted({1: 1, 8: 50, 9: 70, 10: 90}),
        counted({0: 3, 1: 30, 2: 30, 5: 90, 8: 300, 10: 100}),
        counted({1: 1, 2: 30, 3: 230, 4: 470, 5: 230, 6: 30, 7: 1}),
        counted({0: 40, 10: 30, 20: 30, 50: 40, 100: 50}),
        counted({-1: 3, 0: 30, 1: 40, 2: 40, 3: 20}),
        counted({-5: 30, 0: 30, 5: 40}),
        [*STARS, 3.7],
        [2, 3, 5, 9],
        RNG.normal(3, 1, 5000).tolist(),
        np.exp(RNG.normal(2, 2, 5000)).round().tolist(),  # votes
    ],
)
def test_real_ratings_all_stay(ratings):
    assert blanked(ratings) == []


def test_a_zero_far_commoner_than_the_lowest_ratings_means_unrated():
    values = TENS + [0] * 150
    assert blanked(values) == [0]
    assert blanked(TENS + [0] * 25) == []
    assert blanked(values, records_picks=True) == blanked(values, kept=[0.0]) == []


def test_only_ratings_have_strays():
    assert blanked([*STARS, 99], "plays") == blanked([*STARS, 50], "reward") == []
    assert blanked([*STARS, 6], "feedback") == [6]


def test_a_stray_is_named_with_its_line(caplog):
    blanked([*STARS[:7], 6, *STARS[7:]])
    assert "log.csv, line 9: 6 in column 'rating' is off the scale of 1 to 5" in caplog.text


@pytest.mark.parametrize(
    ("ratings", "step"),
    [(STARS, 1), ([*STARS, 3.7], 1), (STARS + [2.5, 3.5] * 3, 0.5), ([3], 0), ([1, 1.001, 5], 0)],
)
def test_steps(ratings, step):
    assert Histogram.of(np.array(ratings, np.float32)).step == step
