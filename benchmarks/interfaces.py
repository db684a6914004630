"""Every command from a cold start, and every request, beside the same call in a warm Python.

A command's floor adds the start of the libraries that it needs. A request's adds `/health`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import longplay
from benchmarks.generated import SIZES, sized_log
from benchmarks.harness import NEAR, at_most, least_time, run_command, serving, timed, worst_first

STARTS = {
    "polars": "import numpy, polars, pydantic, typer",
    "numba": "import numba.core.registry as r; r.cpu_target.target_context.refresh()",
    "torch": "import torch",
    "onnx": "import onnxscript, torch._dynamo",
    "fastapi": "import fastapi, uvicorn",
}
QUICK = {"steps": 30}


@cache
def python_seconds(*lines):
    command = [sys.executable, "-c", "\n".join(lines)]
    return least_time(subprocess.run, command, check=True, repeats=3)[0]


def starting(libraries):
    return python_seconds(*(STARTS[name] for name in ["polars", *libraries.split()]))


def every_command():
    return worst_first(row for size in SIZES for row in _commands(size))


def _commands(size):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        events = sized_log(size)[0].sort("time")
        events[:-2000].write_csv("log.csv")
        events[-2000:].write_csv("last.csv")
        longplay.train("log.csv", "svd", task="ratings", out="rater")
        for line, libraries, function in _calls(len(events), size == "small"):
            warm = min(timed(function)[0] for _ in _afresh(2))
            cold = min(run_command(*line.split())[0] for _ in _afresh(1 if warm > 1 else 3))
            what, against = f"`{line.split()[0]}`, {size}: seconds", f"{warm:.2g} warm, and imports"
            yield at_most(what, cold, warm + starting(libraries), against, NEAR)
        yield from _requests(size)


def _afresh(times):
    """Or a study would resume."""
    for _ in range(times):
        yield shutil.rmtree("studied", ignore_errors=True)


def _calls(n_events, with_sizeless):
    """A command line, the libraries that it needs, and its function. Later ones read earlier files."""
    lp, both, out = longplay, "torch numba", {"out": "out.csv"}
    yield "inspect log.csv", "", lambda: lp.inspect("log.csv")
    yield (
        f"simulate --world moody --logger random --events {n_events} --out world.csv",
        "numba",
        lambda: lp.simulate("moody", "random", n_events, out="world.csv"),
    )
    yield "estimate world.csv --policy world.csv", "", lambda: lp.estimate("world.csv", "world.csv")
    yield (
        "train log.csv --set steps=30 --out model",
        both,
        lambda: lp.train("log.csv", out="model", settings=QUICK),
    )
    yield "recommend model --all-users --out out.csv", both, lambda: lp.recommend("model", **out)
    yield "explain model --user 1", "torch", lambda: lp.explain("model", 1)
    yield "evaluate model --log last.csv", both, lambda: lp.evaluate("model", "last.csv")
    yield "predict rater last.csv --out out.csv", "", lambda: lp.predict("rater", "last.csv", **out)
    yield "export model --out model.onnx", "onnx", lambda: lp.export("model", "model.onnx")
    yield (
        "compare log.csv --models bc,popular --metrics ndcg --set steps=30 --budget 6 --out compared",
        both,
        lambda: lp.compare(
            "log.csv", "bc,popular", metrics="ndcg", settings=QUICK, budget=6, out="compared"
        ),
    )
    if with_sizeless:
        Path("grid.toml").write_text('worlds = ["moody"]\nmodels = ["popular", "ease"]\n')
        yield "study grid.toml --out studied", both, lambda: lp.study("grid.toml", out="studied")
        yield "check longplay.policies.cql:CQL", both, lambda: lp.check("longplay.policies.cql:CQL")
        yield (
            "tune log.csv --model ease --budget 8 --out tuned",
            both,
            lambda: lp.tune("log.csv", "ease", budget=8, out="tuned"),
        )
        yield "models", "torch", lp.models
        yield "data list", "", lp.data


def _requests(size):
    model, history = longplay.load("model"), pl.DataFrame({"item": range(20), "feedback": 4})
    pairs, rater = pl.DataFrame({"user": range(100), "item": range(100)}), longplay.load("rater")
    routes = {
        "model": {
            "/recommend": (
                {"history": history.to_dicts()},
                lambda: model.recommend(history=history),
            ),
            "/explain": ({"user": 1}, lambda: model.explain(1)),
        },
        "rater": {"/predict": ({"pairs": pairs.to_dicts()}, lambda: rater.predict(pairs))},
    }
    for file, requests in routes.items():
        began = time.perf_counter()
        with (
            serving(file) as (_, address),
            httpx.Client(base_url=address, trust_env=False) as client,
        ):
            client.get("/health")
            ready, health = time.perf_counter() - began, _median_ms(client.get, "/health")
            if file == "model":
                floor = timed(model.recommend, k=100)[0] + starting("torch numba fastapi")
                yield at_most(
                    f"`serve`, {size}: seconds to be ready",
                    ready,
                    floor,
                    "all lists, and imports",
                    NEAR,
                )
            for route, (body, function) in requests.items():
                first, reply = timed(client.post, route, json=body)
                reply.raise_for_status()
                times = _median_ms(client.post, route, json=body), _median_ms(function) + health
                what = f"{route}, {size}: median ms ({1e3 * first:.0f} for the first)"
                yield at_most(what, *times, "Python and /health", NEAR)


def _median_ms(function, *args, **kwargs):
    return 1e3 * np.median([timed(function, *args, **kwargs)[0] for _ in range(30)])


def start_up():
    floor = python_seconds("import torch")
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "log.csv"), Path(folder, "model")
        sized_log("small")[0].write_csv(log)
        longplay.train(log, settings={"steps": 5}, out=model)
        for command, target in ((["--help"], 4), (["recommend", model, "--user", 1], 1 / 1.6)):
            seconds = min(run_command(*command)[0] for _ in range(5))
            yield at_most(f"`{command[0]}`: seconds", seconds, floor, "import torch", target)
        for command in (
            ["compare", log, "--world", "moody", "--episodes", 20, "--budget", 2, "--out", folder],
            ["train", log, "--task", "ratings", "--set", "steps=5", "--out", model],
        ):
            empty = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            cold, warm = (run_command(*command, env=empty)[0] for _ in range(2))
            yield at_most(f"a first `{command[0]}`: seconds compiling", cold - warm, 15, "limit")


BENCHMARKS = [start_up, every_command]
