"""Every model keeps the contract, and the checker that says so can tell when one does not."""

import numpy as np
import pytest

import longplay
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.policies.popular import Popular
from longplay.policies.recent import Recent
from longplay.studies.checking import problems_of

VARIANTS = [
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
