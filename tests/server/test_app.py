from collections import Counter

import httpx
import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import longplay
from longplay import LongplayError
from longplay.server.app import make_app
from longplay.server.journal import Journal
from longplay.server.watcher import Watcher
from longplay.worlds.environments import WorldEnv


@pytest.fixture
def file(chains, tmp_path):
    longplay.train(chains, "ease", out=tmp_path / "model.longplay")
    return tmp_path / "model.longplay"


def client_of(file, explore=0.0, **options):
    return TestClient(
        make_app(Watcher(file, longplay.load, explore), **options), "http://127.0.0.1"
    )


def picks(client, **body):
    return [
        pick["item"]
        for pick in client.post("/recommend", json=body).raise_for_status().json()["items"]
    ]


def test_lists_are_the_models(file, chains):
    client, model = client_of(file), longplay.load(file)
    own = model.recommend("u1", k=5)["item"].to_list()
    assert picks(client, user="u1", k=5) == own
    assert picks(client, user="u1", k=2, bar=own[:1]) == own[1:3]
    assert picks(client, user="u1", allow=[own[3], own[1], "unheard"], bar=[own[1]]) == [own[3]]
    assert picks(client, user="u1", allow=[]) == []
    history = chains.filter(user="u2")[:3].drop("user").rename({"rating": "feedback"})
    reply = client.post(
        "/recommend", json={"history": [*history.to_dicts(), {"item": "=1+1"}]}
    ).json()
    assert [pick["item"] for pick in reply["items"]] == model.recommend(history=history)[
        "item"
    ].to_list()
    assert reply["unknown_items"] == ["=1+1"]
    assert client.post("/explain", json={"user": "u1"}).json()["item"] == own[0]
    assert "/feedback" in client.get("/openapi.json").json()["paths"]


def test_a_rating_model_predicts(chains, tmp_path):
    model = longplay.train(chains, "bias", task="ratings", out=tmp_path / "m")
    client = client_of(tmp_path / "m")
    reply = client.post("/predict", json={"pairs": [{"user": "u1", "item": "i2"}]}).json()
    assert reply["predictions"][0]["prediction"] == pytest.approx(
        model.explain("u1", item="i2").score
    )
    assert len(picks(client, history=[{"item": "i1", "feedback": 5}], k=3)) == 3


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/recommend", b"{", 422),
        ("/recommend", b'{"k": 0}', 422),
        ("/recommend", b'{"k": 5000}', 422),
        ("/recommend", b'{"user": "\\ud800"}', 422),
        ("/recommend", b'{"history": [{"item": "a", "feedback": NaN}]}', 422),
        ("/recommend", b'{"history": [{"item": "a", "time": "9999-01-01"}]}', 422),
        ("/recommend", b'{"history": [' + b'{"item": 1},' * 1000 + b'{"item": 1}]}', 422),
        ("/recommend", b" " * 2**21, 413),
        ("/recommend", b"\xff\xfe", 400),
        ("/feedback", b'{"decision": "d"}', 422),
        ("/explain", b'{"item": "unheard"}', 422),
        ("/predict", b'{"pairs": [{"user": 1, "item": 1}]}', 422),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_a_4xx(file, path, body, status):
    found = (
        client_of(file)
        .post(path, content=body, headers={"content-type": "application/json"})
        .status_code
    )
    assert found == status or {found, status} == {400, 422}


def test_other_addresses_need_a_token(file):
    with pytest.raises(LongplayError, match="bearer token"):
        longplay.serve(file, host="0.0.0.0")
    client = client_of(file, token="secret")
    headers = [{}, {"authorization": "Bearer wrong"}, {"authorization": "Bearer secret"}]
    assert [client.post("/recommend", json={}, headers=each).status_code for each in headers] == [
        401,
        401,
        200,
    ]
    assert client_of(file).get("/health", headers={"host": "example.org"}).status_code == 400


def test_propensities_are_how_often_each_pick_comes_first(file):
    client, counts = client_of(file, explore=0.6), Counter()
    allow = longplay.load(file).recommend("u1", k=3)["item"].to_list()
    for _ in range(500):
        reply = client.post("/recommend", json={"user": "u1", "k": 2, "allow": allow}).json()
        counts[reply["items"][0]["item"], round(reply["propensity"], 6)] += 1 / 500
    chances = 0.6 * np.array([6, 3, 2]) / 11 + [0.4, 0, 0]
    expected = {(item, round(each, 6)): each for item, each in zip(allow, chances, strict=True)}
    assert counts == pytest.approx(expected, abs=0.11)


def test_a_replaced_file_is_picked_up_unless_it_is_bad(file, chains):
    watcher = Watcher(file, longplay.load, 0.0)
    first = watcher.service
    file.write_bytes(b"not a model")
    watcher.refresh()
    assert watcher.service is first
    longplay.train(chains, "popular", out=file)
    watcher.refresh()
    assert (
        watcher.service.model.card.model == "popular" and watcher.service.version != first.version
    )


def test_acknowledged_feedback_survives_a_kill(file, serve, tmp_path):
    log = tmp_path / "traffic.jsonl"
    for user in ("u1", "u2"):
        process, address = serve(file, "--log", log)
        with httpx.Client(base_url=address, trust_env=False) as client:
            answered, _ = (client.post("/recommend", json={"user": user}).json() for _ in range(2))
            for _ in range(2):
                body = {
                    "decision": answered["decision"],
                    "item": answered["items"][0]["item"],
                    "feedback": 4,
                }
                client.post("/feedback", json=body).raise_for_status()
        process.kill()
        process.wait()
        with log.open("ab") as cut:
            cut.write(b'{"type":"decision","deci')
    assert longplay.read_log(log).events.select("user", "feedback").rows() == [
        ("u1", 4),
        ("u1", 0),
        ("u2", 4),
        ("u2", 0),
    ]
    assert (
        longplay.train(log, "popular").policy.values.sum() == 2
    )  # the unanswered ones were ignored
    with pytest.raises(LongplayError, match="not a log of decisions"):
        Journal(file)


def test_the_loop_in_a_world(write, tmp_path):
    """Serve with exploration, log, retrain, and judge the new model on newer traffic."""
    world = write('base = "steady"\nusers = 3\nitems = 12\n', "world.toml")
    env, old = WorldEnv(world), tmp_path / "old.longplay"
    longplay.train(
        longplay.simulate(world, "random", 300), "random", settings={"repeats": "allowed"}, out=old
    )
    for name, steps in (("first", 900), ("second", 500)):
        client = client_of(old, explore=0.5, journal=Journal(tmp_path / name))
        over = True
        for step in range(steps):
            if over:
                user = str(env.reset(seed=steps + step)[0]["user"])
                episode = f"{name}{step}"
            reply = client.post(
                "/recommend", json={"user": user, "episode": episode, "k": 1}
            ).json()
            item = reply["items"][0]["item"]
            _, rating, *ends, _ = env.step(np.int64(item))
            client.post(
                "/feedback", json={"decision": reply["decision"], "item": item, "feedback": rating}
            )
            over = any(ends) or step % 4 == 3
    new = longplay.train(tmp_path / "first", "auto", settings={"steps": 150, "batch_size": 128})
    judged = longplay.evaluate(new, tmp_path / "second", metrics="snips", against=old)
    assert not judged.support.estimated_propensities and judged.differences["snips"].value > 0


def test_slates_and_context_come_back_from_the_log(shop_log, tmp_path):
    model = longplay.train(shop_log, "bc", settings={"steps": 30}, out=tmp_path / "m")
    about = {"context": {"device": "phone"}, "attributes": {"age": 30}}
    history = [
        {"item": 3, "slate": "s", "position": 2},
        {"item": 4, "slate": "s", "position": 1, "feedback": 1},
    ]
    frame = pl.DataFrame({"item": [4, 3], "feedback": [1, 0]})
    expected = model.recommend(history=frame, allow=range(50), **about)["item"].to_list()
    client = client_of(tmp_path / "m")
    assert picks(client, history=history, candidates=list(range(50)), **about) == expected
    assert picks(client, history=history, candidates=list(range(50))) != expected
    assert "'device'" in client.post("/recommend", json={"context": {"devise": 1}}).json()["detail"]

    client = client_of(tmp_path / "m", explore=0.5, journal=Journal(tmp_path / "log.jsonl"))
    for _ in range(30):
        reply = client.post("/recommend", json={"user": "new", "k": 3, **about}).json()
        answer = {"decision": reply["decision"], "item": reply["items"][1]["item"], "feedback": 1}
        client.post("/feedback", json=answer).raise_for_status()
    events = longplay.read_log(tmp_path / "log.jsonl", context="device,age").events
    assert events.select("position", "feedback").rows() == [(0, 0), (1, 1), (2, 0)] * 30
    assert events["propensity"].min() < 0.1 < 0.5 < events["propensity"].max() < 0.7
    assert events.select("context:device", "context:age").unique().rows() == [("phone", "30")]


def test_a_log_that_is_moved_away_goes_on_in_a_new_file_and_the_two_are_joined(tmp_path):
    journal = Journal(tmp_path / "b.jsonl")
    journal.decision(decision="d", user="u", items=["x"], propensity=1, time=1, kind="click")
    (tmp_path / "b.jsonl").rename(tmp_path / "a.jsonl")
    journal.feedback("d", "x", 1)
    spaced = (tmp_path / "b.jsonl").read_text().replace(":", ": ")
    (tmp_path / "b.jsonl").write_text(spaced)
    assert longplay.read_log(tmp_path / "a.jsonl").events["feedback"].to_list() == [0]
    assert longplay.read_log(tmp_path).events["feedback"].to_list() == [1]


def test_what_is_unknown_is_named(chains, tmp_path):
    model = longplay.train(chains, "popular", out=tmp_path / "m")
    client, user = client_of(tmp_path / "m"), model.events.users.ids[0]
    reply = client.post("/recommend", json={"user": "nobody", "candidates": ["x", "y"]}).json()
    assert (reply["items"], reply["unknown_items"], reply["known_user"]) == ([], ["x", "y"], False)
    assert client.post("/recommend", json={"user": user}).json()["known_user"]
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert "application/json" in client.post("/recommend", content="{}", headers=form).text
