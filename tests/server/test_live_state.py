import json

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import longplay
from longplay.model.requests import Request
from longplay.server.app import make_app
from longplay.server.journal import Journal
from longplay.server.stores.protocol import StoreError
from longplay.server.stores.sqlite import SQLiteStore
from longplay.server.watcher import Watcher

FEEDBACK = {
    "click": [0, 1, 0, 1],
    "rating": [1, 2, 3, 4, 5],
    "event": ["view", "view", "view", "purchase"],
}


def log_of(column="click", **changes):
    """60 users, each with 8 of 40 items. Most are of the user's own one of four groups."""
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(60), 8)
    item = np.concatenate([rng.permutation(10)[:8] * 4 + u % 4 for u in range(60)])
    columns = {"user": user, "item": item, "time": 10**9 + 60 * np.arange(480)}
    frame = pl.DataFrame(columns | {column: rng.choice(FEEDBACK[column], 480)})
    return frame.with_columns(**changes)


class Server:
    def __init__(self, folder, log=None, model="ease", explore=0.0, store=None, **options):
        self.file, self.log = folder / "model", folder / "logs" / "traffic.jsonl"
        self.log.parent.mkdir(exist_ok=True)
        longplay.train(log_of() if log is None else log, model, out=self.file, **options)
        self.watcher = Watcher(self.file, longplay.load, explore)
        app = make_app(self.watcher, Journal(self.log), store=store)
        self.client = TestClient(app, "http://127.0.0.1")

    def post(self, path, **body):
        return self.client.post(path, json=body).raise_for_status().json()

    def picks(self, **body):
        return [pick["item"] for pick in self.post("/recommend", **body)["items"]]

    def show(self, **body):
        reply = self.post("/recommend", **body)
        return reply["decision"], [pick["item"] for pick in reply["items"]]

    def answer(self, decision, item, *feedback):
        for each in feedback:
            self.post("/feedback", decision=decision, item=item, feedback=each)

    def event(self, user, item, **fields):
        return self.post("/events", events=[{"user": user, "item": item, **fields}])["kept"]

    def events_of(self, user):
        events = self.client.get(f"/users/{user}").raise_for_status().json()["events"]
        return [(event["item"], event["feedback"]) for event in events]

    def retrain(self):
        """On the log so far, which is moved away."""
        moved = self.log.replace(self.file.with_name("moved"))
        model = longplay.train(moved, from_=self.file, out=self.file)
        self.watcher.refresh()
        return model

    def history(self, user):
        """What the model is told of a user, as the next decision's line has it."""
        self.picks(user=user)
        line = longplay.read_log(self.log).traffic.decisions.row(-1, named=True)
        model = self.watcher.service.model
        request = Request.replayed(json.loads(line["request"]), line["time"], user=user)
        found = model.users.of_request(request).known(model.card.n_items)
        return list(zip(model.events.items.ids.gather(found.item), found.feedback, strict=True))


@pytest.mark.parametrize("task", ["next-item", "ratings"])
def test_an_event_changes_the_next_list_as_a_history_would(task, tmp_path):
    server = Server(tmp_path, log_of("rating"), "bias" if task == "ratings" else "ease", task=task)
    before = server.picks(user="1")
    told = server.picks(user="1", history=[{"item": before[0], "feedback": 5}])
    assert [server.event("1", before[0], feedback=5, id="a") for _ in range(2)] == [1, 0]
    assert server.event("1", before[1], id="a") == 0
    assert server.picks(user="1") == told != before
    assert server.picks(user="1", history=[{"item": before[0], "feedback": 5}]) == told
    assert not {before[0], told[0]} & set(server.picks(user="1", history=[{"item": told[0]}]))
    assert server.post("/explain", user="1")["item"] == told[0]
    assert server.events_of("1") == [(before[0], 5)] and server.events_of("2") == []
    assert longplay.read_log(server.log).events.filter(recommended=False).height == 1


def test_feedback_counts_for_its_user_or_its_anonymous_episode(tmp_path):
    server = Server(tmp_path)
    own = server.picks(user="7")
    decision, items = server.show(episode="7")
    assert server.picks(episode="7") == items  # no answer is no event
    server.answer(decision, items[0], "skip")
    assert items[0] not in server.picks(episode="7") and server.picks(user="7") == own
    stray = server.client.post("/feedback", json={"decision": decision, "item": "unheard"})
    assert stray.status_code == 422
    assert server.retrain().events.lengths[7] == 8 + 2  # its own two decisions


@pytest.mark.parametrize(
    ("column", "answers", "expected"),
    [
        ("rating", ["click"], 4),
        ("rating", [None, 1], 1),
        ("rating", [2, "click"], 2),
        ("rating", [5, 0], 0),
        ("event", ["click", "Purchase", "click"], 11),
        ("event", ["purchase", "refund"], 0),
        ("click", [1, 0, 1], 1),
        ("click", ["click", "purchase"], 1),
    ],
)
def test_the_store_and_the_log_combine_answers_alike(column, answers, expected, tmp_path):
    server = Server(tmp_path, log_of(column), "popular")
    decision, items = server.show(user="new")
    server.answer(decision, items[0], *answers)
    assert server.events_of("new") == [(items[0], expected)]
    assert longplay.read_log(server.log).events["feedback"].to_list() == [expected]
    model = server.retrain()
    if answers == ["click"]:
        assert model.card.rules.feedback.liked(model.events.feedback)[-1]
        clicks = longplay.read_log(tmp_path / "moved", columns="feedback=click")
        assert clicks.events["feedback"].to_list() == [1]


def test_a_click_is_liked_beside_purchases(tmp_path):
    server = Server(tmp_path, log_of("event"), "popular")
    decision, items = server.show(user="new")
    server.answer(decision, items[0], 1)
    model = server.retrain()
    assert model.card.rules.feedback.liked(np.array([0, 1.0])).tolist() == [False, True]
    assert server.event("new", 3, feedback="purchase") and server.events_of("new")[1] == ("3", 10)


@pytest.mark.parametrize(
    ("column", "feedback"), [("click", 1e9), ("click", -1), ("rating", 6), ("event", "wink")]
)
def test_feedback_off_the_scale_is_refused(column, feedback, tmp_path):
    server = Server(tmp_path, log_of(column), "popular")
    events = [{"user": "u", "item": 1}, {"user": "u", "item": 2, "feedback": feedback}]
    answer = {"decision": "d", "item": 1, "feedback": feedback}
    assert server.client.post("/events", json={"events": events}).status_code == 422
    assert server.client.post("/feedback", json=answer).status_code == 422
    assert server.events_of("u") == [] and not server.log.read_bytes()


@pytest.mark.parametrize("untimed", [[], ["time"]], ids=["timed", "untimed"])
def test_retraining_counts_nothing_twice_and_keeps_late_feedback(untimed, tmp_path):
    server = Server(tmp_path, log_of("rating").drop(untimed))
    server.event("new", 1, feedback=5)
    first, (a, *_) = server.show(user="new")
    server.answer(first, a, 2)
    second, (b, c, *_) = server.show(user="new")
    server.retrain()
    assert server.history("new") == [("1", 5), (a, 2), (b, 0)]
    server.answer(first, a, 4)
    server.answer(first, a, "click")
    server.answer(second, b, "click")
    server.answer(second, c, 3)
    expected = [("1", 5), (a, 4), (b, 4), (c, 3)]
    assert server.history("new") == expected
    server.retrain()
    assert [each for each in server.history("new") if each[1]] == expected


def test_a_pick_that_was_passed_over_is_not_barred_for_good(tmp_path):
    server = Server(tmp_path)
    (ignored,), (decision, (clicked,)) = server.picks(user="1", k=1), server.show(user="2", k=1)
    server.answer(decision, clicked, 1)
    assert server.retrain().card.rules.repeats == "never"
    assert ignored in server.picks(user="1", k=3) and clicked not in server.picks(user="2", k=40)


def test_an_episode_ends_with_its_name(tmp_path):
    settings = {"repeats": "not-in-episode"}
    server = Server(tmp_path, log_of(session=pl.col("user")), "popular", settings=settings)
    decision, (top,) = server.show(user="new", episode="a", k=1)
    server.answer(decision, top, 1)
    server.event("new", "unheard")
    assert top not in server.picks(user="new", episode="a")
    assert top in server.picks(user="new", episode="b")
    assert longplay.read_log(server.log).events["episode"].to_list() == list("aaab")


def test_an_answer_to_a_slate_says_that_the_rest_was_passed_over(tmp_path):
    slates = log_of(slate=pl.int_range(480) // 4, position=pl.int_range(480) % 4)
    server = Server(tmp_path, slates, "popular")
    decision, items = server.show(user="new", k=3)
    server.answer(decision, items[1], "click")
    assert server.events_of("new") == list(zip(items, [0, 1, 0], strict=True))
    told = [{"item": items[0]}]  # which leaves the live slate without its first row
    assert not set(items) & set(server.picks(user="new", history=told))
    server.retrain()
    assert server.history("new")[:3] == server.events_of("new")


def test_a_log_of_events_alone_is_read_however_the_first_log_was(tmp_path):
    log = log_of(time=pl.int_range(480))
    server = Server(tmp_path, log, columns="feedback=none", time_format="seconds")
    server.event("new", 1, time="1970-01-02")
    server.event("new", 2, feedback="skip")
    assert server.retrain().events.time[-1] == 86_400 * 10**9
    assert "2" not in server.picks(user="new", k=40)
    server.picks(user="other")
    assert server.retrain().events.passed_over.sum() == 2


@pytest.mark.parametrize("task", ["next-item", "ratings"])
def test_a_deleted_user_leaves_the_store_the_log_and_the_next_model(task, tmp_path):
    log = log_of("rating", user=pl.format("shop/{}", "user"))
    server = Server(tmp_path, log, "bias" if task == "ratings" else "ease", task=task)
    for user in ("shop/1", "shop/2"):
        decision, items = server.show(user=user)
        server.answer(decision, items[0], 5)
    assert server.client.delete("/users/shop/1").status_code == 204
    assert server.events_of("shop/1") == [] != server.events_of("shop/2")
    assert longplay.read_log(server.log.parent).events["user"].to_list() == ["shop/2"]
    model = server.retrain()
    assert model.card.origin.stored_events == 480 - 8 + 1 and "shop/1" not in model.everyone()
    assert "shop/3" not in longplay.train(None, from_=model, forget="shop/3").everyone()


def test_a_rating_model_learns_ratings_and_their_corrections_but_no_clicks(tmp_path):
    server = Server(tmp_path, log_of("rating"), "bias", task="ratings")
    decision, items = server.show(user="new")
    server.answer(decision, items[0], "click")
    server.answer(decision, items[1], 2)
    model = longplay.train(server.log, from_=server.file)
    server.answer(decision, items[1], 5)
    ratings = longplay.train(server.log, from_=model).rating_log.events.rating
    assert (len(ratings), ratings[-1]) == (481, 5)


def test_with_the_store_down_lists_are_served_and_writes_are_refused(tmp_path):
    server = Server(tmp_path, store=(store := SQLiteStore()))
    working, store.database = store.database, SQLiteStore().database
    store.close()
    with pytest.raises(StoreError):
        store.values("events", "anyone")
    decision, items = server.show(user="1")
    answer = {"decision": decision, "item": items[0]}
    refused = [
        server.client.post("/feedback", json=answer),
        server.client.post("/events", json={"events": [{"user": "1", "item": 1}]}),
        server.client.delete("/users/1"),
    ]
    assert [reply.status_code for reply in refused] == [503] * 3
    assert longplay.read_log(server.log).events["feedback"].to_list() == [0]
    store.database = working
    server.post("/feedback", **answer)
    assert server.events_of("1") == [(items[0], 1)]


def test_evaluate_asks_each_logged_request_again(tmp_path):
    """With no exploration, a faithful replay makes every logged pick."""
    items = pl.DataFrame({"item": range(40), "price": range(40), "brand": list("ab") * 20})
    server, rng, clicks = Server(tmp_path, items=items), np.random.default_rng(0), []
    for number in range(90):
        some = rng.permutation(40).tolist()
        body = [
            {"history": [{"item": item} for item in some[:3]]},
            {"user": number % 7, "candidates": some[:25], "bar": some[:5]},
            {"user": 20 + number % 7, "where": "price > 9", "boost": {"brand = 'a'": 9}},
            {"user": 10 + number % 7, "history": [{"item": some[0], "time": "2027-01-01"}]},
        ][number % 4]
        decision, (item,) = server.show(k=1, **body)
        clicks.append(int(rng.random() < 0.4))
        server.answer(decision, item, *[1] * clicks[-1])
    found = longplay.evaluate(server.file, server.log, metrics="snips,hit_rate@1")
    assert found.support.effective_sample_size == 90 and found.metrics["hit_rate@1"].value == 1
    assert found.metrics["snips"].value == pytest.approx(np.mean(clicks))
    assert found.held_out.barred_target_share == 0

    lines = server.log.read_text().splitlines()
    early = [line.partition(',"request"')[0].rstrip("}") + "}" for line in lines]
    server.log.write_text("\n".join(early))
    refusal = longplay.evaluate(server.file, server.log, metrics="snips").metrics["snips"]
    assert refusal.value is None and "did not record" in refusal.reason
