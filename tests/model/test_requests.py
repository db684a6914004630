import numpy as np
import polars as pl
import pytest

import longplay
from longplay import LongplayError
from longplay.datasets.ids import IdMap
from longplay.model.requests import Event, Request

MINUTE, START = 60, 10**9
FIELDS = ("user", "offsets", "open", "item", "feedback", "starts", "leads", "own", "context")


@pytest.fixture(scope="module", params=[(), ("time",), ("session",), ("time", "session")], ids=str)
def model(request):
    """User u had the items 0 to 5, a minute apart, in the sessions x and y."""
    rows = [
        (user, str(n + shift), 1.0 + n % 5, START + n * MINUTE, "xy"[n // 3])
        for user, shift in (("u", 0), ("v", 4))
        for n in range(6)
    ]
    frame = pl.DataFrame(rows, ["user", "item", "rating", "time", "session"], orient="row")
    return longplay.train(frame.drop(request.param), "popular")


def random_history(rng):
    given = {name for name in Event.model_fields if rng.random() < 0.6}
    events = [(n, 1.0, START + n * MINUTE) for n in range(rng.integers(3, 7), 6)]
    step = rng.choice([1, 30, -1])
    for slate in range(rng.integers(1, 4)):
        time = START + int(100 + slate * step) * MINUTE
        episode, name = "yz"[rng.integers(2)], [None, f"s{slate}", "s0"][rng.integers(3)]
        for place in rng.permutation(rng.integers(1, 4)).tolist():
            item, feedback = str(rng.integers(12)), [None, 0.0, 2.0, 5.0][rng.integers(4)]
            events.append((item, feedback, time, episode, name, place))
    return [
        {
            name: value
            for name, value in zip(Event.model_fields, event, strict=False)
            if name == "item" or (name in given and rng.random() < 0.95)
        }
        for event in events
    ]


def contents(model, make):
    try:
        histories = make().known(model.card.n_items)
    except LongplayError as error:
        return str(error)
    return {name: np.asarray(getattr(histories, name)).tolist() for name in FIELDS}


def test_integers_give_what_the_same_events_in_a_log_give(model):
    rng, in_integers = np.random.default_rng(0), 0
    for _ in range(120):
        request = Request(user=["u", "nobody"][rng.integers(2)], history=random_history(rng))
        assert contents(model, lambda r=request: model.users.of_request(r)) == contents(
            model, lambda r=request: model.users.of_tables(r.user, r.log())[1]
        ), request
        encoded = request.encode(IdMap(["u"]), model.events.items, model.card.rules.feedback)
        in_integers += encoded is not None
    assert in_integers > 50


def test_a_history_by_hand_and_with_no_frame(model, monkeypatch):
    monkeypatch.setattr(pl, "DataFrame", None)
    shown = [Event(item=9, slate="s", position=1), Event(item=8, feedback=5, slate="s", position=0)]
    found = model.users.of_request(
        Request(user="u", history=[Event(item=4), Event(item=5), *shown])
    )
    assert model.events.items.ids.gather(found.item).to_list() == list("01234589")
    assert found.feedback.tolist() == [1, 2, 3, 4, 5, 1, 5, 0]
    assert found.leads.tolist() == [True] * 7 + [False] and not found.starts[6:].any()


@pytest.mark.parametrize("task", ["next-item", "ratings"])
def test_a_request_with_no_user_is_no_stored_users(task):
    log = {"user": ["anonymous", "b", "b"], "item": ["x", "x", "y"], "rating": [5, 4, 1]}
    model = longplay.train(log, "bias" if task == "ratings" else "popular", task=task)
    lists = [model.answer(Request(user=user), model.selector(), 2) for user in (None, "anonymous")]
    assert [(each.items >= 0).sum() for each in lists] == [2, 1]


def test_attributes_and_context_get_the_codes_of_a_table(shop_log):
    model = longplay.train(shop_log, "bc", settings={"steps": 1})
    seen = set()
    for user in ("3", "4", "nobody"):
        for about in ({}, {"attributes": {"Age": 71}}, {"context": {"device": " Phone"}}):
            codes = model.users.of_request(Request(user=user, **about)).context
            assert (codes == model.users.of_tables(user, **about)[1].context).all()
            seen.add(codes.tobytes())
    assert len(seen) > 5
