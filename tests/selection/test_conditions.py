import polars as pl
import pytest

from longplay import LongplayError
from longplay.selection.rules import conditions

TABLE = pl.DataFrame({"n": range(100_000), "text": "ab" * 20})


def test_slices_cover_every_row_once():
    found = conditions.matching("n % 7 = 3 and text like 'a%'", TABLE.columns, TABLE.get_column)
    assert found.nonzero()[0].tolist() == list(range(3, 100_000, 7))


def test_a_slow_condition_is_stopped(monkeypatch):
    monkeypatch.setattr(conditions, "_MOST_SECONDS", 0)
    with pytest.raises(LongplayError, match="takes over"):
        conditions.matching("text like '%c%'", TABLE.columns, TABLE.get_column)
