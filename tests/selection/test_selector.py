from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longplay.mdp.histories import Histories
from longplay.selection.choices import Choices
from longplay.selection.selector import Selector


@given(st.integers(0, 999), st.integers(1, 200), st.integers(1, 30))
def test_top_agrees_with_sorting(seed, n_items, k):
    rng = np.random.default_rng(seed)
    scores, barred = rng.integers(20, size=(3, n_items)), rng.random((3, n_items)) < 0.3
    picks = Selector(n_items, "never").top(scores, Choices(barred), k, np.arange(3))
    for row, mask, found in zip(scores, barred, picks, strict=True):
        found = found[found >= 0]
        assert row[found].tolist() == sorted(row[~mask], reverse=True)[:k]
        assert len(set(found)) == len(found) and not mask[found].any()


def test_ties_follow_one_hash_unless_the_policy_is_sampled():
    scores = np.zeros((8000, 8))
    barred = np.zeros((8000, 8), bool)
    keys = np.arange(8000)
    fixed = Selector(8, "never").top(scores, Choices(barred), 8, keys)
    assert (fixed == fixed[0]).all() and fixed[0].tolist() != list(range(8))
    drawn = Selector(8, "never", sampled=True).top(scores, Choices(barred), 1, keys)
    np.testing.assert_allclose(np.bincount(drawn[:, 0]), 1000, rtol=0.12)


@pytest.mark.parametrize(
    ("rule", "open", "expected"),
    [
        ("never", False, [0, 1, 2]),
        ("not-in-episode", True, [1, 2]),
        ("not-in-episode", False, []),
        ("allowed", True, []),
    ],
)
def test_repeat_rules(rule, open, expected):
    histories = replace(Histories.of([[0, 1, 2]]), starts=np.array([True, True, False]))
    assert (
        np.flatnonzero(Selector(4, rule).choices(histories.with_open(open)).barred).tolist()
        == expected
    )
