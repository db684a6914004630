import numpy as np
import polars as pl

import longplay
from longplay.evaluation.online import OnlineTest
from longplay.worlds.shop import EXPOSURE, Shop, ShopConfig


class Small(Shop):
    def __init__(self):
        super().__init__(ShopConfig(users=10, items=100))


def test_it_keeps_the_contract():
    assert longplay.check(Small) == []


def test_its_log_has_searches_slates_and_the_stated_position_bias():
    log = longplay.simulate("shop", "random", 60_000)
    assert log.group_by("episode").agg(pl.col("recommended").first())["recommended"].max() == 0
    sizes = log.drop_nulls("slate").group_by("slate").agg(pl.col("item").n_unique())["item"]
    assert (sizes != 5).sum() <= 1 and log["propensity"].drop_nulls().unique().to_list() == [
        1 / 500
    ]
    np.testing.assert_allclose(longplay.inspect(log).position_bias, EXPOSURE, atol=0.05)


def test_chasing_clicks_shortens_visits():
    scores = OnlineTest(longplay.open_world("shop"), 1000).references()
    assert scores["greedy"]["mean_feedback"].value > scores["oracle"]["mean_feedback"].value
    assert scores["oracle"]["return"].value > 2 * scores["greedy"]["return"].value
