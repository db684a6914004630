"""Generated logs of any size, with skewed popularity and low-rank tastes."""

import numpy as np
import polars as pl

#: Events, users and items.
SIZES = {"small": (30_000, 500, 800), "large": (600_000, 6000, 9000)}


def generated_log(events, users, items, seed=0):
    """Users rate in bursts over 20 years, mostly items of their own one of 50 groups."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1.1, users)
    user = np.repeat(
        np.arange(users, dtype=np.int32), rng.multinomial(events, activity / activity.sum())
    )
    rank = ((items / 100 + 1) ** rng.random(events, np.float32) - 1) * 100  # Zipf, with a flat head
    item = rank.astype(np.int32)
    own = rng.random(events, np.float32) < 0.5
    item = np.where(own, item // 50 * 50 + user % 50, item) % items
    item[rng.choice(events, items, replace=False)] = np.arange(items)
    value = 3.5 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item]
    for _ in range(3):
        value += rng.normal(0, 0.5, users)[user] * rng.normal(0, 0.5, items)[item]
    rating = ((value + rng.normal(0, 0.7, events)) * 2).round().clip(1, 10) / 2
    sitting = rng.integers(4, size=events) ** 4 * 10**6
    time = (
        9 * 10**8
        + rng.integers(6 * 10**8, size=users)[user]
        + sitting
        + rng.integers(3000, size=events)
    )
    return pl.DataFrame(
        {"user": user, "item": item, "rating": rating.astype(np.float32), "time": time}
    )


def tagged_log(events=60_000, users=400, items=6000, tags=40, seed=0):
    """Ratings that follow each user's taste for the item's three tags, and those tags."""
    rng = np.random.default_rng(seed)
    user, item = rng.integers(users, size=events), rng.integers(items, size=events)
    own, taste = rng.integers(tags, size=(items, 3)), rng.normal(0, 0.45, (users, tags))
    value = 3.2 + taste[user[:, None], own[item]].sum(1) + rng.normal(0, 0.5, events)
    columns = {"user": user, "item": item, "rating": (value * 2).round().clip(1, 10) / 2}
    given = {
        "user": "critic",
        "item": np.repeat(np.arange(items), 3),
        "tag": own.ravel(),
        "time": 10**9,
    }
    return pl.DataFrame(columns | {"time": 10**9 + 1 + np.arange(events) * 600}), pl.DataFrame(
        given
    )


def sized_log(size):
    """A log of one of `SIZES` that no default was chosen on, and a table of its items."""
    items = pl.DataFrame({"item": np.arange(SIZES[size][2])}).with_columns(kind=pl.col("item") % 50)
    return generated_log(*SIZES[size], seed=11), items
