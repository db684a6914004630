import numpy as np
import polars as pl
import pytest

import longplay
from longplay.server import service as module
from longplay.server.messages import RecommendRequest
from longplay.server.service import Service

Request = RecommendRequest.with_rules()


def train(name, n_items=150):
    rng = np.random.default_rng(0)
    items, ratings = rng.integers(n_items, size=900), rng.integers(1, 6, 900)
    log = pl.DataFrame({"user": np.arange(900) % 30, "item": items, "rating": ratings})
    return longplay.train(log, name, task="ratings" if name == "bias" else "next-item")


def look_up(service, **fields):
    request = Request(**fields)
    return service.look_up(request, service.selector(request))


@pytest.mark.parametrize("n_items", [40, 150])
@pytest.mark.parametrize("name", ["popular", "ease", "bias"])
def test_a_list_that_is_looked_up_is_the_one_that_the_model_gives(name, n_items):
    model, rng, found = train(name, n_items), np.random.default_rng(1), 0
    service = Service(model if name == "bias" else model.retire([1, 2]), "v")
    for _ in range(60):
        rules = {
            rule: rng.choice(n_items, rng.choice([0, 3, 35]), replace=False).tolist()
            for rule in ("allow", "bar")
            if rng.random() < 0.4
        }
        request = Request(user=int(rng.integers(30)), k=rng.choice([1, 10, 100, 120]), **rules)
        selector = service.selector(request)
        if lists := service.look_up(request, selector):
            ran, found = service.recommend(request, selector), found + 1
            assert service.picks(lists) == [pytest.approx(p, abs=1e-5) for p in service.picks(ran)]
            assert (lists.propensities == 1).all()
    assert found == 60 if n_items == 40 else 20 < found < 60


def test_only_the_latest_users_are_ranked_ahead(monkeypatch):
    monkeypatch.setattr(module, "_MOST_USERS", 2)
    service = Service(train("popular"), "v")
    assert service.rankings.items.shape == (2, 100)
    assert [bool(look_up(service, user=user)) for user in (27, 28, 29)] == [False, True, True]
    assert service.knows("27") and not service.knows("30")


def test_the_model_runs_for_a_history_and_for_random_picks():
    model = train("popular")
    assert not look_up(Service(model, "v"), user=29, history=[{"item": 1}])
    assert not look_up(Service(model, "v", explore=0.1), user=29)
    assert not look_up(Service(train("random"), "v"), user=29)


def test_ease_scores_alike_once_prepared_and_reads_fewer_rows():
    model = train("ease")
    policy, histories = model.policy, model.users.of_tables()[1]
    before, entries = policy.scores(policy.start(histories)), policy.learned["users"].nnz
    Service(model, "v")
    assert policy.learned["users"].nnz < 0.9 * entries
    assert policy.scores(policy.start(histories)) == pytest.approx(before, abs=1e-6)
    assert policy.scores(policy.start(histories[3:4])) == pytest.approx(before[3:4], abs=1e-6)
