import numpy as np
import polars as pl
import pytest

import longplay
from longplay.datasets.splits import TEST, Split
from longplay.evaluation.metrics.names import DEFAULT
from longplay.evaluation.metrics.offline import OfflineTest
from longplay.evaluation.metrics.variety import ItemTraits
from longplay.mdp.dataset import Dataset
from longplay.mdp.rules import RuleSettings
from longplay.policies.popular import FixedScores
from longplay.selection.selector import Selector

SELECTOR = Selector(5, "never")


def held_out(test_rows):
    """Items a to e are known, and scored 5 down to 1. User u had item a in training."""
    training = [("t", item, 5) for item in "abcde"] + [("u", "a", 5)]
    frame = pl.DataFrame(training + test_rows, ["user", "item", "rating"], orient="row")
    dataset = Dataset.of(Split(longplay.read_log(frame), "given", 6), RuleSettings())
    policy = FixedScores(None, dataset.domain)
    policy.values[:] = [5, 4, 3, 2, 1]
    traits = ItemTraits(dataset.events, dataset.domain)
    return OfflineTest(dataset.held_out(TEST), dataset.domain, traits=traits), policy


def test_every_metric_by_hand():
    # u is shown: b c d e -> c (2nd); b d e -> e (3rd); b d -> z (unknown); b d -> a (barred).
    test, policy = held_out([("u", "c", 5), ("u", "e", 2), ("u", "z", 4), ("u", "a", 2)])
    found = {
        name: draws.value
        for name, draws in test.score(policy, SELECTOR, [*DEFAULT, "ndcg@2"]).items()
    }
    assert found == pytest.approx(
        {
            "ndcg@10": (1 / np.log2(3) + 1 / 2) / 4,
            "ndcg@2": 1 / np.log2(3) / 4,
            "ndcg_liked@10": 1 / np.log2(3) / 2,
            "precision@10": 2 / (4 + 3 + 2 + 2),
            "recall@10": 2 / 4,
            "hit_rate@10": 2 / 4,
            "mrr@10": (1 / 2 + 1 / 3) / 4,
            "coverage@10": 4 / 5,
            "variety@10": 0,  # one user had all of b to e
            "novelty@10": 1,  # which is half of the users
            "popularity_bias@10": 4 / (1 + 1 + 0 + 2),
            "i_hit_rate": 1 / 2,  # left to run it picks b c d e; c and z were liked
            "i_hit_rate_disliked": 1 / 2,  # of e and a
            "i_hit_rate_history": 1 / 3,  # of a, c and z
            "i_hit_rate_static": 0,  # b every time
            "preference_correlation": np.corrcoef([2, -1, -1], [0.5, 0, 1])[0, 1],
        },
        abs=1e-6,
    )
    summary = test.summary()
    assert (summary.unknown_target_share, summary.barred_target_share) == (0.25, 0.25)


def test_preference_correlation_weights_episodes_by_length_and_drops_constant_ones():
    rising = [("v", "a", 5), ("v", "b", 4.5), ("v", "c", 4)]
    test, policy = held_out([*rising, ("w", "a", 1), ("w", "b", 5), ("x", "a", 4), ("x", "b", 4)])
    found = test.score(policy, SELECTOR, ["preference_correlation"])["preference_correlation"]
    assert found.value == pytest.approx((3 * 1 + 2 * -1) / 5)
    assert test.summary().constant_reward_episodes == 1


def test_an_undefined_metric_is_null_with_a_reason():
    test, policy = held_out([("u", "c", 2), ("u", "d", 2)])
    for draws in test.score(
        policy, SELECTOR, ["ndcg_liked@10", "i_hit_rate", "preference_correlation"]
    ).values():
        assert draws.estimate().value is None and draws.estimate().reason
