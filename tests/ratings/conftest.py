import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def tagged():
    """Ratings that follow each user's taste for the item's one tag, and those tags."""
    rng, size = np.random.default_rng(0), 9000
    user = rng.integers(60, size=size)
    item = rng.integers(3000, size=size)
    tag = rng.integers(6, size=3000)
    rating = 3 + rng.normal(0, 0.9, (60, 6))[user, tag[item]] + rng.normal(0, 0.4, size)
    log = pl.DataFrame(
        {
            "user": user,
            "item": item,
            "rating": (rating * 2).round().clip(1, 10) / 2,
            "time": 10**9 + np.arange(size) * 60,
        }
    )
    names = np.array(["Dark", "dark comedy", "Epic", "slow", "TWIST", "war"])
    return log, pl.DataFrame(
        {"user": "critic", "item": range(3000), "tag": names[tag], "time": 10**9 - 1}
    )
