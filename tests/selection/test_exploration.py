import numpy as np
import pytest

from longplay.selection.choices import Choices
from longplay.selection.exploration import Exploration
from longplay.selection.rules import ListRule
from longplay.selection.selector import Selector

SCORES = np.array([3, 9, 1, 7, 7, -np.inf, 8, 2, 5, 4], np.float32)
BARRED = np.arange(10) == 6


class MostOdd(ListRule):
    def fill(self, best, k, choices):
        columns = best(len(SCORES), choices)
        odd = (columns >= 0) & (columns % 2 == 1)
        columns[odd & (odd.cumsum(1) > self.value)] = -1
        return np.take_along_axis(columns, np.argsort(columns < 0, 1, kind="stable"), 1)[:, :k]


def served(rows, places, k, most_odd=None):
    rules = () if most_odd is None else (MostOdd(most_odd, None),)
    selector = Selector(len(SCORES), "never", rules).exploring(0.7, places)
    choices = Choices(np.tile(BARRED, (rows, 1)))
    return selector.lists(np.tile(SCORES, (rows, 1)), choices, k, np.zeros(rows, int))


@pytest.mark.parametrize(("places", "most_odd"), [(1, None), (1, 0), (1000, None), (1000, 1)])
def test_a_propensity_is_how_often_the_item_is_in_that_place(places, most_odd):
    rows = 2000
    lists = served(rows, places, 3, most_odd)
    assert all(len(set(items)) == 3 for items in lists.items) and not BARRED[lists.items].any()
    assert most_odd is None or (lists.items % 2).sum(1).max() == most_odd
    for items, propensities in zip(lists.items.T, lists.propensities.T, strict=False):
        _, first, counts = np.unique(items, return_index=True, return_counts=True)
        claimed = propensities[first]
        assert claimed.sum() == pytest.approx(1)  # so every item that could come did
        assert (np.abs(counts / rows - claimed) < 5 * np.sqrt(claimed * (1 - claimed) / rows)).all()


def test_a_slate_longer_than_what_is_left_is_shuffled():
    lists = served(50, 1000, 10)
    assert (np.sort(lists.items[:, :9]) == np.flatnonzero(~BARRED)).all()
    assert set(lists.propensities[:, :9].round(6).ravel()) == {0.077778, 0.377778}


def test_chances_sum_to_the_size_follow_the_order_and_ignore_the_scale():
    rng = np.random.default_rng(0)
    scores, barred = rng.integers(20, size=(200, 30)) * 1.0, rng.random((200, 30)) < 0.5
    barred[0] = True
    size = rng.integers((~barred).sum(1) + 1)
    found = Exploration().inclusion(scores, barred, size)
    assert found.sum(1) == pytest.approx(size)
    assert ((found > 0) == (~barred & (size > 0)[:, None])).all()
    assert found == pytest.approx(Exploration().inclusion(np.exp(scores) - 5, barred, size))
    for chances, own, open in zip(found, scores, ~barred, strict=True):
        assert (np.diff(chances[open][own[open].argsort()]) >= 0).all()


def test_a_sampled_policy_draws_uniformly():
    selector = Selector(10, "never", sampled=True).exploring(0)
    lists = selector.lists(SCORES[None], Choices(BARRED[None]), 2, np.zeros(1, int))
    assert lists.propensities.tolist() == [[pytest.approx(1 / 9)]]
