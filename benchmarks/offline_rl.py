"""BC and CQL beside d3rlpy, and the worlds beside SARDINE."""

import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import torch

import longplay.worlds  # noqa: F401  (registers the environments)
from benchmarks.fitting import Bench, WorldBench, bench
from benchmarks.generated import generated_log
from benchmarks.harness import MOVIELENS, Row, run_command, run_peer, timed
from benchmarks.windows import last_states, transitions

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu:0"


def cql_throughput():
    for items, target in ((1700, 40 if "cuda" in DEVICE else 8), (50_000, 60)):
        data = Bench(generated_log(200_000, 2000, items), "last")
        job = {
            "model": "cql",
            "n_items": data.dataset.domain.n_items,
            "device": DEVICE,
            "checkpoints": [10],
        }
        (theirs,) = run_peer("d3rlpy", job, **transitions(data.dataset))[0]["checkpoints"]
        settings = {"encoder": "window", "batch_size": 256}
        data.fit("cql", steps=3, **settings)
        ours = data.fit("cql", 10, steps=10**7, **settings).card.fit
        rates = ours.transitions / ours.seconds, theirs["transitions"] / theirs["seconds"]
        yield Row(f"CQL transitions/s, {items:,} items", *rates, "d3rlpy", target)


def time_to_quality():
    data = bench(MOVIELENS, "last")
    inputs = transitions(data.dataset) | {"queries": last_states(data.dataset)}
    job = {
        "n_items": data.dataset.domain.n_items,
        "device": DEVICE,
        "checkpoints": [30, 60, 90, 120, 180, 240, 300],
    }
    for name, target in (("bc", 1.7), ("cql", 2)):
        best, seconds = data.best_of(*run_peer("d3rlpy", job | {"model": name}, **inputs))
        ours = data.seconds_to_reach(name, best)
        yield Row(f"{name}: seconds to d3rlpy's best NDCG@10", ours, seconds, "d3rlpy", 10, True)
        ndcg = np.mean([data.ndcg(data.fit(name, 30, seed).policy) for seed in range(2)])
        yield Row(f"{name}: NDCG@10 in 30 s", ndcg, best, "d3rlpy's best", target)
        if name == "bc":
            yield Row(
                "bc: NDCG@10 in 30 s", ndcg, data.ndcg(data.fit("popular").policy), "popular", 3
            )


def sampled_head():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "wide.toml")
        path.write_text("items = 5000\npopulation = 11\n")
        world = WorldBench(path)
    data = Bench(world.log, "time")
    sampled, full = (data.fit("cql", sampled_items=size) for size in (1024, 0))
    yield Row(
        "cql, 5,000 items: return, sampled",
        world.returns(sampled),
        world.returns(full),
        "full head",
        0.95,
    )
    yield Row(
        "cql, 5,000 items: NDCG@10, sampled",
        data.ndcg(sampled.policy),
        data.ndcg(full.policy),
        "full head",
        0.95,
    )


def cql_in_moody():
    worlds = [WorldBench(f"moody:{population}") for population in (11, 12, 13)]
    ours, loggers = np.mean(
        [(world.returns(world.fit("cql")), world.logger) for world in worlds], 0
    )
    yield Row("cql's return in moody, 3 populations", ours, loggers, "its logger", 1.25)


def world_speed():
    envs = gymnasium.make_vec("longplay/Moody-v0", 1024)
    envs.reset(seed=0)
    actions = [envs.action_space.sample() for _ in range(2000)]
    envs.step(actions[0])
    seconds, _ = timed(lambda: [envs.step(action)[1].sum() for action in actions])
    theirs = run_peer("sardine")[0]["steps_per_second"]
    yield Row("world steps/s, 1,024 at once", 1024 * 2000 / seconds, theirs, "SARDINE", 100)


def commands():
    with tempfile.TemporaryDirectory() as out:
        yield Row("`demo`: seconds", run_command("demo", "--out", out)[0], 120, "limit", 1, True)
        seconds, memory, _ = run_command("compare", MOVIELENS, "--out", out)
    yield Row("`compare` on MovieLens: seconds", seconds, 180, "limit", 1, True)
    yield Row("`compare` on MovieLens: GiB", memory, 2, "limit", 1, True)


BENCHMARKS = [cql_throughput, time_to_quality, sampled_head, cql_in_moody, world_speed, commands]
