import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(os.environ.get("LONGPLAY_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real():
    """The path of a public data file. Skips the test where it is not at hand."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in {DATA}; set LONGPLAY_TEST_DATA")
        return DATA / name

    return find


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def chains():
    """60 users who walk a ring of 40 items in order, in three sittings, and like the even ones."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(60):
        first, start = rng.integers(40), rng.integers(10**6)
        for step in range(24):
            item = (first + step) % 40
            time = 10**9 + start + step * 60 + step // 8 * 10**5
            rows.append((f"u{user}", f"i{item}", 2.0 if item % 2 else 5.0, int(time)))
    return pl.DataFrame(rows, ["user", "item", "rating", "time"], orient="row")
