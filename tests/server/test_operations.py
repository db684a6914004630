"""Online tests, metrics and stopping."""

import json
import os
import socket
import time

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import longplay
from longplay import LongplayError
from longplay.server.app import make_app
from longplay.server.arms import Challenger
from longplay.server.journal import Journal
from longplay.server.watcher import Watcher


def favouring(item, file, **columns):
    items = [item, item, "a", "b"]
    longplay.train({"user": [1, 2, 3, 4], "item": items, **columns}, "popular", out=file)
    return Watcher(file, longplay.load, 0.0)


@pytest.fixture
def client(tmp_path):
    """The control shows `a` first, and the challenger `b`."""
    challenger = Challenger(favouring("b", tmp_path / "b"), 0.3)
    control, journal = favouring("a", tmp_path / "a"), Journal(tmp_path / "log.jsonl")
    return TestClient(make_app(control, journal, challenger=challenger), "http://127.0.0.1")


def measured(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("longplay_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_split_has_its_share_keeps_its_users_as_it_grows_and_moves_with_the_salt():
    small, large, salted = (
        {user for user in range(20_000) if Challenger(None, *split).serves(str(user))}
        for split in ((0.1,), (0.5,), (0.1, "next"))
    )
    assert len(small) == pytest.approx(2000, abs=150) and small < large
    assert len(small & salted) == pytest.approx(200, abs=50)
    assert sorted(small)[:3] == [4, 8, 12]  # a new hash would move users in the middle of a test


@pytest.mark.parametrize("key", ["user", "episode"])
def test_a_user_stays_in_one_arm_whose_model_lists_and_explains(client, key):
    arms = set()
    for name in map(str, range(10, 25)):
        first, again = (client.post("/recommend", json={key: name}).json() for _ in range(2))
        item = {"control": "a", "challenger": "b"}[first["arm"]]
        assert again["arm"] == first["arm"] and first["items"][0]["item"] == item
        assert client.post("/explain", json={key: name}).json()["item"] == item
        arms.add(first["arm"])
    assert len(arms) == 2


def test_metrics_count_lists_errors_and_unknown_items(client):
    arm = client.post("/recommend", json={"history": [{"item": "x"}, {"item": "y"}]}).json()["arm"]
    client.post("/recommend", json={"k": 0})
    client.get("/no/such/path")
    found = measured(client)
    assert found["lists_total", arm] == 1 and found["unknown_items_total", arm] == 2
    assert found["errors_total", "/recommend", "422"] == found["errors_total", "other", "404"] == 1
    assert found["request_seconds_count", "/recommend"] == 2


def test_a_list_is_counted_as_clicked_once_and_in_its_own_arm(client):
    reply = client.post("/recommend", json={"user": "8"}).json()
    for item, feedback in (("a", 0), ("b", 1), ("b", 1), ("a", 1)):
        answer = {"decision": reply["decision"], "item": item, "feedback": feedback}
        client.post("/feedback", json=answer).raise_for_status()
    found = measured(client)
    assert [found["clicked_lists_total", arm] for arm in ("control", "challenger")] == [0, 1]


def test_the_age_is_that_of_the_model_that_is_served(tmp_path):
    watcher = favouring("a", tmp_path / "m")
    client = TestClient(make_app(watcher, token="t"), headers={"authorization": "Bearer t"})
    os.utime(tmp_path / "m", (0, time.time() - 1000))
    watcher.refresh()
    (tmp_path / "m").write_text("not a model")
    watcher.refresh()
    assert measured(client)["model_age_seconds", "control"] == pytest.approx(1000, abs=60)
    assert client.get("/metrics", headers={"authorization": ""}).status_code == 401


def test_a_test_that_cannot_work_is_refused(tmp_path):
    favouring("a", tmp_path / "a")
    favouring("b", tmp_path / "b", rating=[1, 3, 4, 5])
    for options, message in (
        ({"share": 0.5}, "--challenger too"),
        ({"challenger": tmp_path / "a", "share": 10}, "below 1"),
        ({"challenger": tmp_path / "b"}, "takes ratings"),
    ):
        with pytest.raises(LongplayError, match=message):
            longplay.serve(tmp_path / "a", port=0, **options)


def test_on_sigterm_a_request_in_progress_is_answered_and_logged(tmp_path, serve):
    favouring("a", tmp_path / "m")
    process, address = serve(tmp_path / "m", "--log", tmp_path / "log.jsonl")
    with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), 60) as connection:
        connection.sendall(
            b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 2\r\nExpect: 100-continue\r\n\r\n"
        )
        assert b"100 Continue" in connection.recv(100)
        process.terminate()
        time.sleep(0.5)
        connection.sendall(b"{}")
        reply = json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])
    assert process.wait(30) == 0
    assert reply["decision"] in (tmp_path / "log.jsonl").read_text()


def test_a_test_from_the_requests_to_the_report(client, tmp_path, caplog):
    for user in range(10, 130):
        reply = client.post("/recommend", json={"user": user}).json()
        if (item := reply["items"][0]["item"]) == "b" or user % 4 == 0:
            answer = {"decision": reply["decision"], "item": item, "feedback": 1}
            client.post("/feedback", json=answer).raise_for_status()
    found = longplay.experiment(tmp_path / "log.jsonl", out=tmp_path / "page.html")
    assert found.winner == "challenger" and found.lift.low < 3 < found.lift.high
    assert found.arms["challenger"].metrics["click_rate"].value == 1
    assert found.conclusion in (tmp_path / "page.html").read_text()
    longplay.evaluate(tmp_path / "a", tmp_path / "log.jsonl", metrics="mrr@3")
    assert "mixes 2 models" in caplog.text
    with pytest.raises(LongplayError, match="serve --log"):
        longplay.experiment({"user": [1], "item": [1]})
