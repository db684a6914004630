"""A new rule is one class and one line of the table, and then holds wherever lists are made."""

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import longplay
from longplay import LongplayError
from longplay.selection.rules import LIST_RULES
from longplay.selection.rules.rule import ListRule
from longplay.server.app import make_app
from longplay.server.watcher import Watcher
from longplay.worlds.protocol import Outcome


class Under(ListRule):
    """A filter: only ids below this."""

    Value = int

    def __init__(self, value, items):
        self.allowed = items.ids.ids.cast(int).to_numpy() < value


class First(ListRule):
    """A boost: this item comes first."""

    Value = str

    def rescore(self, scores, choices):
        columns = np.broadcast_to(np.arange(scores.shape[1]), scores.shape)
        return scores + 100 * self.items.mask(self.value)[choices.at(columns)]


class MostOdd(ListRule):
    """A cap: at most this many odd ids."""

    Value = int

    def fill(self, best, k, choices):
        columns = best(self.items.size, choices)
        odd = self.items.ids.ids.cast(int).to_numpy()[choices.at(columns)] % 2 == 1
        columns[odd & (odd.cumsum(1) > self.value)] = -1
        return np.take_along_axis(columns, np.argsort(columns < 0, 1, kind="stable"), 1)[:, :k]


class PaysTheId:
    """A world whose users take one item, and leave."""

    n_users, n_items = 4, 6

    def visit(self, users, keys):
        return (users,)

    def step(self, visits, rows, items):
        return Outcome(items.astype(float), np.ones(len(rows), bool), np.zeros(len(rows), bool))


@pytest.fixture
def file(tmp_path, monkeypatch):
    """A model that lists 5 4 3 2 1 0."""
    for name, rule in {"under": Under, "first": First, "most_odd": MostOdd}.items():
        monkeypatch.setitem(LIST_RULES, name, rule)
    rows = [(f"u{user}", item) for item in range(6) for user in range(item + 1)]
    longplay.train(
        pl.DataFrame(rows, ["user", "item"], orient="row"), "popular", out=tmp_path / "m"
    )
    return tmp_path / "m"


def client_of(file, explore=0.0):
    return TestClient(make_app(Watcher(file, longplay.load, explore)), "http://127.0.0.1")


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "543"),
        ({"under": 4}, "321"),
        ({"first": "2"}, "254"),
        ({"most_odd": 0}, "420"),
        ({"under": 5, "first": "1", "most_odd": 1, "bar": ["4"]}, "120"),
    ],
    ids=str,
)
def test_a_new_rule_holds_in_python_over_http_in_evaluation_and_in_a_world(file, rules, expected):
    assert "".join(longplay.recommend(file, "new", k=3, **rules)["item"]) == expected
    assert "".join(longplay.load(file).recommend("new", k=3, **rules)["item"]) == expected
    reply = client_of(file).post("/recommend", json={"k": 3, **rules}).json()
    assert "".join(pick["item"] for pick in reply["items"]) == expected
    log = {"user": ["new"], "item": [expected[2]]}
    found = longplay.evaluate(file, log, metrics="mrr@3", **rules)
    assert found.metrics["mrr@3"].value == pytest.approx(1 / 3)
    found = longplay.evaluate(file, world=PaysTheId(), episodes=4, **rules)
    assert found.metrics["return"].value == int(expected[0])


@pytest.mark.parametrize(
    ("rules", "expected"), [({"under": 2}, "10"), ({"first": "0"}, "04"), ({"most_odd": 0}, "42")]
)
def test_a_new_rule_holds_for_a_user_who_was_ranked_ahead(file, rules, expected):
    reply = client_of(file).post("/recommend", json={"user": "u5", "k": 2, **rules}).json()
    assert "".join(pick["item"] for pick in reply["items"]) == expected


def test_exploration_keeps_to_the_rules_and_its_propensities_count_them(file):
    client, seen = client_of(file, explore=0.8), set()
    for _ in range(100):
        reply = client.post("/recommend", json={"under": 4, "first": "0", "most_odd": 1}).json()
        seen.add(("".join(pick["item"] for pick in reply["items"]), round(reply["propensity"], 6)))
    # Ranks 1 to 4 are drawn with chances of 12, 6, 4 and 3 in 25.
    assert seen == {("032", 0.584), ("302", 0.192), ("203", 0.128), ("102", 0.096)}


def test_a_wrong_name_or_value_is_refused(file):
    with pytest.raises(LongplayError, match="'under'"):
        longplay.load(file).recommend("new", undr=1)
    for body in ({"undr": 1}, {"under": "many"}, {"bar": ["x"] * 50_001}):
        assert client_of(file).post("/recommend", json=body).status_code == 422
