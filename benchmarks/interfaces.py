"""Every model and command, through Python, the command line and HTTP, beside a floor.

A network's floor is the time inside its own matrix products. A command's is the same work in a
warm Python, plus importing what it must. A request's is the same call in Python, plus `/health`.
"""

import os
import re
import subprocess
import sys
import tempfile
from copy import deepcopy
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import longplay
from benchmarks.generated import generated_log
from benchmarks.harness import Row, least_time, run_command, serving, timed
from longplay.learning.batches import Batcher
from longplay.learning.hardware import fast_products
from longplay.learning.tokens import lanes
from longplay.mdp.dataset import Dataset
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.names import RATING_MODELS

SIZES = {"small": (30_000, 500, 800), "large": (600_000, 6000, 9000)}
PRODUCTS = re.compile(r"aten\.(addmm_?|mm|bmm|baddbmm)\.")
NEAR = 0.5  # within twice the floor


def inputs(size):
    items = pl.DataFrame({"item": np.arange(SIZES[size][2])}).with_columns(kind=pl.col("item") % 50)
    return generated_log(*SIZES[size], seed=11), items


class Stopwatch(TorchDispatchMode):
    seconds = 0.0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        seconds, result = timed(operation, *args, **(kwargs or {}))
        self.seconds += seconds * bool(PRODUCTS.match(str(operation)))
        return result


def in_products(function, *args, **kwargs):
    with Stopwatch() as watch:
        function(*args, **kwargs)
    return watch.seconds


def update_floor(model):
    """Milliseconds in the products of one update, forward and back."""
    network, train = deepcopy(model.policy).train(), Dataset(model.events, model.domain).training()
    config = network.config
    width = config.batch_size // config.chunk
    batcher = Batcher(
        network.trunk, train, network.prepare(train), width, config.sampled_items, model.domain
    )
    positions = torch.from_numpy(next(lanes(batcher.tokens.offsets, config.chunk + 1, width, 0)))

    def update():
        with fast_products(network.device):
            loss = network.loss(batcher(positions))
        loss.backward()

    return 1e3 * min(in_products(update) for _ in range(3))


def python_seconds(code):
    return least_time(subprocess.run, [sys.executable, "-c", code], check=True, repeats=3)[0]


def worst_first(rows):
    return sorted(rows, key=lambda row: row.ratio / row.target)


def every_model():
    return worst_first(row for size in SIZES for row in _models(size))


def _models(size):
    events, items = inputs(size)
    log, users = longplay.read_log(events, items=items), range(500)
    scores = (
        np.random.default_rng(0).random((500, 64), np.float32),
        np.ones((64, len(items)), np.float32),
    )
    listing = least_time(
        lambda: np.argpartition(scores[0] @ scores[1] + np.arange(len(items)) % 97, 10)
    )[0]
    for name in NEXT_ITEM_MODELS.classes:
        if getattr(NEXT_ITEM_MODELS.find(name), "budgeted", False):
            model = longplay.train(log, name, settings={"steps": 30})
            *_, before, last = model.card.fit.curve
            update = 1e3 * (last.seconds - before.seconds) / (last.step - before.step)
            yield Row(
                f"{name}, {size}: ms an update",
                update,
                update_floor(model),
                "its products",
                NEAR,
                True,
            )
            floor, against = in_products(model.recommend, users), "its products"
        else:
            model, floor, against = longplay.train(log, name), listing, "a product and a partition"
        fitted = f"fitted in {model.card.fit.seconds:.2g} s"
        seconds = least_time(model.recommend, users, repeats=2)[0]
        yield Row(
            f"{name}, {size}, {fitted}: 500 lists, seconds", seconds, floor, against, NEAR, True
        )


def every_rating_model():
    """`baseline_speed` and `ddpg_speed` have the peers. This is how the time grows."""
    logs = [longplay.read_log(inputs(size)[0]) for size in SIZES]
    for name in RATING_MODELS.classes:

        def fit_and_predict(log, name=name):
            longplay.train(log, name, task="ratings").predict(log.events.tail(len(log) // 10))

        small, large = (
            least_time(fit_and_predict, logs[0], repeats=2)[0],
            timed(fit_and_predict, logs[1])[0],
        )
        yield Row(
            f"{name}, large: fit and predict, seconds",
            large,
            20 * small,
            "20 small ones",
            NEAR,
            True,
        )


def every_command():
    return worst_first(row for size in SIZES for row in _commands(size))


def _commands(size):
    plain, heavy = (
        python_seconds("import polars, numpy, pydantic"),
        python_seconds("import polars, torch"),
    )
    with tempfile.TemporaryDirectory() as folder:
        log, last, model, rater, table = (
            f"{folder}/{name}" for name in ("log.csv", "last.csv", "m", "r", "t.csv")
        )
        events = inputs(size)[0].sort("time")
        events[:-2000].write_csv(log)
        events[-2000:].write_csv(last)
        longplay.train(log, "svd", task="ratings", out=rater)
        quick = {"settings": {"steps": 30}}
        commands = [
            (["inspect", log], lambda: longplay.inspect(log), plain),
            (
                ["simulate", "--world", "moody", "--events", len(events), "--out", table],
                lambda: longplay.simulate("moody", events=len(events), out=table),
                plain,
            ),
            (
                ["train", log, "--set", "steps=30", "--out", model],
                lambda: longplay.train(log, out=model, **quick),
                heavy,
            ),
            (
                ["recommend", model, "--all-users", "--out", table],
                lambda: longplay.recommend(model, out=table),
                heavy,
            ),
            (["explain", model, "--user", 1], lambda: longplay.explain(model, 1), heavy),
            (["evaluate", model, "--log", last], lambda: longplay.evaluate(model, last), heavy),
            (
                ["predict", rater, last, "--out", table],
                lambda: longplay.predict(rater, last, out=table),
                plain,
            ),
        ]
        for command, function, importing in commands:
            floor = least_time(function, repeats=2)[0] + importing
            yield Row(
                f"`{command[0]}`, {size}: seconds",
                run_command(*command)[0],
                floor,
                "Python and imports",
                NEAR,
                True,
            )
        yield from _requests(size, model, rater)


def _requests(size, file, rater):
    model, history = longplay.load(file), pl.DataFrame({"item": range(20), "feedback": 4})
    pairs, predictor = pl.DataFrame({"user": range(100), "item": range(100)}), longplay.load(rater)
    for served, routes in (
        (
            file,
            {
                "/recommend": (
                    {"history": history.to_dicts()},
                    lambda: model.recommend(history=history),
                ),
                "/explain": ({"user": 1}, lambda: model.explain(1)),
            },
        ),
        (rater, {"/predict": ({"pairs": pairs.to_dicts()}, lambda: predictor.predict(pairs))}),
    ):
        with (
            serving(served) as (_, address),
            httpx.Client(base_url=address, trust_env=False) as client,
        ):
            health = least_time(client.get, "/health", repeats=20)[0]
            for route, (body, function) in routes.items():
                seconds, reply = least_time(client.post, route, json=body, repeats=20)
                reply.raise_for_status()
                floor = least_time(function, repeats=20)[0] + health
                yield Row(
                    f"{route}, {size}: ms",
                    1e3 * seconds,
                    1e3 * floor,
                    "Python and /health",
                    NEAR,
                    True,
                )


def start_up():
    floor = python_seconds("import torch")
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "log.csv"), Path(folder, "model")
        inputs("small")[0].write_csv(log)
        longplay.train(log, settings={"steps": 5}, out=model)
        for command, target in ((["--help"], 4), (["recommend", model, "--user", 1], 1 / 1.6)):
            seconds = min(run_command(*command)[0] for _ in range(5))
            yield Row(f"`{command[0]}`: seconds", seconds, floor, "import torch", target, True)
        for command in (
            ["compare", log, "--world", "moody", "--episodes", 20, "--budget", 2, "--out", folder],
            ["train", log, "--task", "ratings", "--set", "steps=5", "--out", model],
        ):
            empty = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            cold, warm = (run_command(*command, env=empty)[0] for _ in range(2))
            yield Row(
                f"a first `{command[0]}`: seconds compiling", cold - warm, 15, "limit", 1, True
            )


BENCHMARKS = [start_up, every_model, every_rating_model, every_command]
