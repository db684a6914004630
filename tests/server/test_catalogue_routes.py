import time

import httpx
import polars as pl
import pytest
from fastapi.testclient import TestClient

import longplay
from longplay.server.app import make_app
from longplay.server.journal import Journal
from longplay.server.stores.sqlite import SQLiteStore
from longplay.server.watcher import Watcher

LOG = pl.DataFrame(
    [(f"u{user}", item) for count, item in enumerate("dcba") for user in range(count + 1)],
    ["user", "item"],
    orient="row",
)
ITEMS = {"sku": list("abcd"), "price": [5, 50, 8, 9], "in_stock": ["yes"] * 4, "kind": list("xxxy")}
CHEAP = {"where": "price < 30 and in_stock"}


@pytest.fixture
def file(tmp_path):
    """A model that lists a b c d."""
    longplay.train(LOG, "popular", items=ITEMS, out=tmp_path / "m")
    return tmp_path / "m"


def client_of(watcher, **more):
    return TestClient(make_app(watcher, **more), "http://127.0.0.1")


def listed(client, route="/recommend", **body):
    return "".join(pick["item"] for pick in client.post(route, json=body).json()["items"])


def test_lists_and_similar_items_keep_to_the_rules(file):
    client = client_of(Watcher(file, longplay.load, 0))
    assert listed(client, at_most={"kind": 2}, boost={"kind = 'y'": 2}) == "adb"
    assert listed(client, user="u3", at_most="kind=1") == "bd"
    assert sorted(listed(client, "/similar", item="a", **CHEAP)) == ["c", "d"]
    assert client.post("/similar", json={"item": "z"}).status_code == 422


def test_posted_rows_reach_every_copy_and_last_until_the_table_is_replaced(file, tmp_path):
    def copy():
        watcher = Watcher(file, longplay.load, 0)
        return watcher, client_of(watcher, store=SQLiteStore(tmp_path / "store"))

    (_, one), (watcher, other) = copy(), copy()
    rows = [{"sku": "a", "in_stock": False}, {"item": "b", "price": 20.5}, {"item": "z"}]
    reply = one.post("/items", json={"items": [*rows, {"item": "c", "in_stock": True}]}).json()
    assert (reply["added"], reply["changed"], reply["unknown_items"]) == (1, 2, [])
    assert listed(one, **CHEAP) == listed(other, **CHEAP) == "bcd"
    other.post("/items", json=[{"item": "d", "price": None, "tags": ["p", "q"]}])
    assert listed(one, **CHEAP) == "bc" and listed(one, where="list_contains(tags, 'q')") == "d"
    assert listed(copy()[1], **CHEAP) == "bc"
    longplay.train({"user": ["v"], "item": ["a"]}, from_=file, out=file)
    watcher.refresh()
    assert listed(other, **CHEAP) == "bc"
    longplay.train(None, from_=file, items={"sku": ["c"], "price": [99]}, out=file)
    watcher.refresh()
    assert listed(other, **CHEAP) == "ad"


def test_a_posted_item_is_listed_at_once_by_every_copy(tmp_path):
    items = ITEMS | {"title": ["Red hat", "Blue hat", "Wool socks", "Green tea"]}
    longplay.train({"user": ["u"], "item": ["d"]}, "content", items=items, out=tmp_path / "m")
    watchers = [Watcher(tmp_path / "m", longplay.load, 0) for _ in range(2)]
    one, other = (client_of(each, store=SQLiteStore(tmp_path / "store")) for each in watchers)
    one.post("/items", json=[{"sku": "z", "title": "Black tea", "price": 3, "in_stock": True}])
    one.post("/items", json=[{"sku": "a", "in_stock": False}, {"sku": "y", "title": "Bag"}])
    watchers[1].refresh()
    for client in (one, other):
        assert listed(client, user="u", k=1) == "z"
        assert sorted(listed(client, user="u", **CHEAP)) == ["c", "z"]


def test_a_rating_model_says_that_it_cannot_list_a_posted_item(tmp_path):
    log = LOG.with_columns(rating=pl.int_range(pl.len()) % 5 + 1)
    longplay.train(log, "bias", task="ratings", items=ITEMS, out=tmp_path / "m")
    client = client_of(Watcher(tmp_path / "m", longplay.load, 0))
    reply = client.post("/items", json=[{"sku": "z"}]).json()
    assert reply["unknown_items"] == ["z"] and "train --from" in reply["note"]


@pytest.mark.parametrize(
    "row", [{"price": 1}, {"item": "a", "price": "free"}, {"item": "a", "kind": {"b": 1}}], ids=str
)
def test_a_bad_row_changes_nothing(file, row):
    client = client_of(Watcher(file, longplay.load, 0))
    assert client.post("/items", json=[{"item": "c", "price": 99}, row]).status_code == 422
    assert listed(client, **CHEAP) == "acd"


def test_a_decision_is_replayed_with_the_stock_of_its_time(file, tmp_path):
    client = client_of(Watcher(file, longplay.load, 0), journal=Journal(tmp_path / "log.jsonl"))
    for item in "acd":
        reply = client.post("/recommend", json=CHEAP).json()
        client.post("/feedback", json={"decision": reply["decision"], "item": item, "feedback": 1})
        client.post("/items", json=[{"item": item, "in_stock": "no"}])
    found = longplay.evaluate(file, tmp_path / "log.jsonl", metrics="mrr@3")
    assert found.metrics["mrr@3"].value == 1


def test_a_condition_reads_only_the_item_table_in_bounded_time(file, serve, write):
    other, written = write("secret\nx\n", "other.csv"), file.with_name("written")
    conditions = [
        f"kind in (select secret from read_csv('{other}'))",
        f"length(read_text('{other}')) > 0",
        f"true; copy (select 1) to '{written}'",
        "true) or (true",
        "true -- a comment",
        "user = 'u0'",
        '"*" is null',
        "(with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n) > 0",
        "length(repeat(kind, 2000000000)) > 0",
        "in_stock" + " between false and true" * 60,
        "(" * 1500 + "true" + ")" * 1500,
        "not " * 900 + "true",
        "kind like '" + "%x" * 500 + "'",
        "x" * 5000,
    ]
    with httpx.Client(base_url=serve(file)[1], trust_env=False, timeout=30) as client:
        assert listed(client, **CHEAP) == "acd"
        for condition in conditions:
            for body in ({"where": condition}, {"boost": {condition: 2}}):
                began, reply = time.perf_counter(), client.post("/recommend", json=body)
                assert reply.status_code == 422 and time.perf_counter() - began < 5, condition
        assert listed(client, **CHEAP) == "acd" and not written.exists()
