"""Every model, on a small and a large log, beside its fastest peer or else a floor.

A network's floor is the time inside its own matrix products.
"""

import re
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import polars as pl
from torch.utils._python_dispatch import TorchDispatchMode

import longplay
from benchmarks import ratings
from benchmarks.fitting import Bench
from benchmarks.generated import SIZES, sized_log
from benchmarks.harness import (
    MOVIELENS,
    NEAR,
    Row,
    at_most,
    least_time,
    run_peer,
    timed,
    worst_first,
)
from benchmarks.offline_rl import beside_d3rlpy
from benchmarks.windows import sequences
from longplay.learning.training.loop import Trainer

PRODUCTS = re.compile(r"aten\.(addmm_?|mm|bmm|baddbmm_?|_scaled_dot_product\w+)\.")
NETWORKS = ["auto", "bc", "cql", "sac", "iql", "bcq", "gru4rec", "sasrec", "bert4rec"]
#: Each classic's counterpart in `peers/run_implicit.py`, whose it is, and the target.
CLASSICS = {
    "item-knn": ("item-knn", "implicit", 2),
    "user-knn": ("user-knn", "implicit", 2),
    "implicit-als": ("implicit-als", "implicit", 2),
    "svd": ("svd", "SciPy's svds, which it calls", 1 / 1.1),
    "als": ("als", "the bare formula", NEAR),
    "ease": ("ease", "the bare formula", NEAR),
    **dict.fromkeys(["popular", "recent", "random", "content"], ("popular", "bare counts", NEAR)),
}
SECONDS = 3


class Stopwatch(TorchDispatchMode):
    seconds = 0.0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        seconds, result = timed(operation, *args, **(kwargs or {}))
        self.seconds += seconds * bool(PRODUCTS.match(str(operation)))
        return result


def in_products(function, *args):
    with Stopwatch() as watch:
        function(*args)
    return watch.seconds


def update_row(log, name, size, task="next-item"):
    """Every fourth update of a short fit is run under the stopwatch."""
    update, spent, products = Trainer._update, [], []

    def measured(trainer, batch):
        if trainer.step % 4 == 3:
            products.append(in_products(update, trainer, batch))
        else:
            spent.append(timed(update, trainer, batch)[0])

    with patch.object(Trainer, "_update", measured):
        longplay.train(log, name, task=task, settings={"steps": 60})
    times = 1e3 * np.median(spent), 1e3 * np.median(products)
    return at_most(f"{name}, {size}: ms an update", *times, "its products", NEAR)


def every_network():
    return worst_first(row for size in SIZES for row in _networks(size))


def _networks(size):
    log = longplay.read_log(sized_log(size)[0])
    data = Bench(log, "last")
    for name in NETWORKS:
        what = f"{name}, {size}: transitions/s"
        if name in ("bc", "cql", "sac", "bcq"):
            yield Row(what, *beside_d3rlpy(data, name, seconds=SECONDS), "d3rlpy", 2)
        elif name in ("sasrec", "bert4rec"):
            job = {"model": name, "n_items": data.dataset.domain.n_items, "checkpoints": [SECONDS]}
            (theirs,) = run_peer("replay", job, **sequences(data.dataset))[0]["checkpoints"]
            rates = data.throughput(name, SECONDS), theirs["transitions"] / theirs["seconds"]
            yield Row(what, *rates, "RePlay", 2)
        else:
            yield update_row(log, name, size)
        model, users = longplay.train(log, name, settings={"steps": 30}), range(500)
        seconds, floor = least_time(model.recommend, users)[0], in_products(model.recommend, users)
        yield at_most(
            f"{name}, {size}: ms for 500 lists", 1e3 * seconds, 1e3 * floor, "its products", NEAR
        )


def every_classic():
    logs = {size: sized_log(size) for size in SIZES}
    logs["MovieLens"] = MOVIELENS, MOVIELENS.with_name("movies.csv")
    return worst_first(row for title, tables in logs.items() for row in _classics(title, *tables))


def _classics(title, source, items):
    """Both sides go from text ids to every user's top 10, which is held against their last item."""
    log, is_last = longplay.read_log(source), pl.col("user").is_last_distinct()
    log, last = replace(log, events=log.events.filter(~is_last)), log.events.filter(is_last)
    columns = {name: log.events[name].to_numpy().astype(str) for name in ("user", "item")}
    job = {"models": sorted({theirs for theirs, *_ in CLASSICS.values()})}
    seconds, lists = run_peer(
        "implicit", job, **columns, feedback=log.events["feedback"].to_numpy()
    )

    def hit_rate(found):
        return len(last.join(found, ["user", "item"], "semi")) / len(last)

    for name, (theirs, against, target) in CLASSICS.items():
        given = longplay.read_log(log, items=items if name == "content" else None)

        def fit_and_list(name=name, given=given):
            return longplay.train(given, name, settings={"repeats": "never"}).recommend()

        ours, found = least_time(fit_and_list, repeats=3)
        if name == theirs != "popular":
            other = pl.DataFrame(lists[name], ["user", "item"], orient="row")
            against += f"; hit rates {hit_rate(found):.3f} and {hit_rate(other):.3f}"
        what = f"{name}, {title}: ms to fit and list"
        yield at_most(what, 1e3 * ours, 1e3 * seconds[theirs], against, target)


def every_rating_model():
    return worst_first(row for size in SIZES for row in _rating_models(size))


def _rating_models(size):
    """Surprise has no ALS, so `als` stands beside its nearest, SVD. SVD++ makes two epochs."""
    log = longplay.read_log(sized_log(size)[0])
    train, test = ratings.parts(log, "random")
    test = replace(test, events=test.events.head(6000))
    for name in [*ratings.SURPRISE, "als"]:
        own, changes = ({"epochs": 2}, {"n_epochs": 2}) if name == "svdpp" else ({}, {})
        seconds, error = least_time(ratings.ours, name, train, test, settings=own, repeats=3)
        theirs, other = ratings.theirs("svd" if name == "als" else name, train, test, **changes)
        against = f"Surprise; RMSE {error:.3f} and {other:.3f}"
        yield at_most(
            f"{name}, {size}: ms to fit and predict", 1e3 * seconds, 1e3 * theirs, against, 2
        )
    for name in ("ddpg", "dqn", "supervised"):
        yield update_row(train, name, size, "ratings")


BENCHMARKS = [every_network, every_classic, every_rating_model]
