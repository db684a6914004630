"""Every model keeps the contract, and the checker that says so can tell when one does not."""

import numpy as np
import pytest

import longplay
from longplay.policies.cql import CQL
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.policies.popular import Popular
from longplay.policies.recent import Recent
from longplay.testing import problems_of

VARIANTS = [
    ("auto", {"recommended": "yes"}),
    *(("cql", {"encoder": name}) for name in ("window", "drr", "attention")),
    ("bc", {"start": "als", "liked_only": True}),
    ("user-knn", {"similarity": "pearson"}),
    ("item-knn", {"similarity": "pearson", "k": 50}),
    ("ease", {"liked_only": True}),
]


@pytest.mark.parametrize(
    ("name", "settings"), [(n, {}) for n in NEXT_ITEM_MODELS.classes] + VARIANTS, ids=str
)
def test_the_contract_holds(name, settings):
    assert problems_of(NEXT_ITEM_MODELS.find(name), settings) == []


class Forgetful(Recent):
    def observe(self, state, items, feedback):
        return state


class Overwriting(Recent):
    def observe(self, state, items, feedback):
        state[:] = super().observe(state, items, feedback)
        return state


class Sociable(Popular):
    def scores(self, state):
        return super().scores(state) + len(state)


class Unsaved(Popular):
    def load_arrays(self, arrays):
        pass


class Narrow(Popular):
    def scores(self, state):
        return np.zeros((len(state), 3))


class Peeking(Popular):
    def scores_along(self, histories, events):
        yield events, self.scores(events) + histories.item[50]


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (Forgetful, "observe must give"),
        (Overwriting, "leave the old state"),
        (Sociable, "batch's size"),
        (Unsaved, "Saving and loading"),
        (Narrow, "shape"),
        (Peeking, "later event"),
        (dict, "no start, scores, observe"),
    ],
)
def test_the_checker_names_what_is_broken(cls, message):
    assert message in " ".join(longplay.check(cls))


class Mistyped(CQL):
    def loss(self, batch):
        return batch["rewards"]


def test_a_mistake_in_a_users_class_is_given_with_its_line():
    (problem,) = longplay.check(Mistyped)
    line = Mistyped.loss.__code__.co_firstlineno + 1
    assert "Did you mean 'reward'?" in problem and f"test_contract.py, line {line}" in problem


class OneEpisode:
    """Its endings are numbers, and its logger counts items from 1."""

    n_users, n_items, loggers = 3, 4, ("own",)

    def visit(self, users, keys):
        return (np.zeros(len(users)),)

    def step(self, visits, rows, items):
        return items * 1.0, np.ones(len(rows), int), np.zeros(len(rows), int)

    def pick(self, visits, rows, logger):
        visits[0][rows] += 1
        return visits[0][rows].astype(int), np.ones(len(rows))

    def come_back(self, visits, rows, keys):
        pass


def test_a_world_may_end_with_numbers_but_not_log_an_item_that_it_lacks():
    assert "items from 0 to 3" in longplay.check(OneEpisode)[0]
    model = longplay.train({"user": [0], "item": [2]}, "popular", settings={"repeats": "allowed"})
    found = longplay.evaluate(
        model, world=OneEpisode(), episodes=9, metrics="return,length"
    ).metrics
    assert (found["return"].value, found["length"].value) == (2, 1)
