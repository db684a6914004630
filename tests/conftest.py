import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import settings

import longplay
from longplay.twin.twin import Twin
from longplay.worlds.shop import Shop, ShopConfig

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


@pytest.fixture(autouse=True)
def brief_twins(monkeypatch):
    """`compare` has no option for its twin's updates. One that a wider fixture fits gets them all."""
    fit = Twin.fit

    def briefly(domain, train, options, settings=None):
        return fit(domain, train, options, {"simulator_steps": 30, "steps": 40} | (settings or {}))

    monkeypatch.setattr(Twin, "fit", briefly)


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


@pytest.fixture(scope="session")
def shop():
    """A small shop's world, its log and its users' attributes."""
    world = Shop(ShopConfig(users=120, items=100))
    return world, longplay.simulate(world, "mixed", 15_000), world.attributes


@pytest.fixture(scope="session")
def shop_log(shop):
    _, events, users = shop
    return longplay.read_log(events, users=users, context="device", goal="click=1,purchase=4")


@pytest.fixture(scope="session")
def worse_on_top():
    """Slates of 5 of 20 items, the worse ones higher up. The higher an item's id, the better."""
    rng = np.random.default_rng(0)
    items = np.sort(rng.random((6000, 20)).argsort(1)[:, :5], 1)
    clicked = rng.random(items.shape) < (0.15 + 0.025 * items) * [1, 0.55, 0.33, 0.2, 0.12]
    slate = np.repeat(np.arange(6000), 5)
    columns = {"user": slate % 600, "item": items.ravel(), "click": clicked.ravel()}
    return pl.DataFrame(columns).with_columns(
        time=10**9 + slate * 60, impression_id=slate, rank=np.tile(np.arange(1, 6), 6000)
    )
