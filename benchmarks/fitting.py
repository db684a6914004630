"""Fit and score models on one split, ours and peers' alike."""

from functools import cache

import numpy as np

import longplay
from longplay.datasets.splits import TEST, split_log
from longplay.evaluation.metrics.offline import OfflineTest
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import score_in_world
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.recipes import make_recipes
from longplay.model.recommender import Recommender
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.selection.selector import Selector
from longplay.worlds.names import open_world

EPISODES = 5000


class Replayed:
    """A peer's scores for each user's last event, as a policy, so that our code scores them."""

    def __init__(self, scores):
        self.by_user = scores

    def start(self, histories):
        return histories.user

    def scores(self, users):
        return self.by_user[users]


class Bench:
    def __init__(self, source, split):
        parts = split_log(longplay.read_log(source), split)
        self.dataset, self.origin = Dataset.of(parts, RuleSettings()), Origin.of(parts)
        self.test = OfflineTest(self.dataset.held_out(TEST), self.dataset.domain)

    def fit(self, name, budget=None, seed=0, **settings):
        recipe = make_recipes([name], settings, NEXT_ITEM_MODELS)[0][name]
        return Recommender.fit(
            recipe, self.dataset, self.origin, FitOptions(budget=budget, seed=seed)
        )

    def throughput(self, name, seconds, **settings):
        """Transitions a second, once the kernels are loaded."""
        self.fit(name, steps=3, **settings)
        fit = self.fit(name, seconds, steps=10**7, **settings).card.fit
        return fit.transitions / fit.seconds

    def draws(self, policy, metric="ndcg@10"):
        domain, sampled = self.dataset.domain, getattr(policy, "sampled", False)
        selector = Selector(domain.n_items, domain.rules.repeats, sampled=sampled)
        return self.test.score(policy, selector, [metric])[metric]

    def ndcg(self, policy):
        return self.draws(policy).value

    def best_of(self, result, arrays):
        """A peer's best test NDCG@10 at any checkpoint, and the seconds that it took to get there."""
        scores = [self.ndcg(Replayed(arrays[f"scores{n}"])) for n in range(len(arrays))]
        return max(scores), result["checkpoints"][np.argmax(scores)]["seconds"]

    def seconds_to_reach(self, name, goal):
        """The least of some growing budgets under which the model scores `goal`."""
        for budget in (1, 2, 3, 4.5, 7, 10, 15, 22, 33, 50, 75):
            model = self.fit(name, budget)
            if self.ndcg(model.policy) >= goal:
                return model.card.fit.seconds
        return np.inf


@cache
def bench(path, split):
    return Bench(path, split)


class WorldBench:
    def __init__(self, world, logger="mixed", events=200_000):
        self.log = longplay.read_log(longplay.simulate(world, logger, events))
        self.test = OnlineTest(open_world(world), EPISODES)
        self.logger, self.oracle = (
            self.test.score_logger(name)["return"].value for name in (logger, "oracle")
        )

    def fit(self, name, **settings):
        return longplay.train(self.log, name, settings=settings)

    def returns(self, model):
        return score_in_world(model, self.test)["return"].value

    def closed(self, value):
        return (value - self.logger) / (self.oracle - self.logger)
