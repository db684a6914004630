"""BC and CQL beside d3rlpy, and the worlds beside SARDINE."""

import tempfile
from pathlib import Path

import gymnasium
import numpy as np
import torch

import longplay.worlds  # noqa: F401  (registers the environments)
from benchmarks.fitting import Bench, WorldBench, bench
from benchmarks.generated import generated_log
from benchmarks.harness import MOVIELENS, Row, at_most, run_command, run_peer, timed
from benchmarks.windows import last_states, transitions

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu:0"


def beside_d3rlpy(data, name, batch_size=256, seconds=10):
    """Transitions a second, ours and d3rlpy's, with the same window network and batch size."""
    job = {"model": name, "n_items": data.dataset.domain.n_items, "device": DEVICE}
    job |= {"batch_size": batch_size, "checkpoints": [seconds]}
    (theirs,) = run_peer("d3rlpy", job, **transitions(data.dataset))[0]["checkpoints"]
    ours = data.throughput(name, seconds, encoder="window", batch_size=batch_size)
    return ours, theirs["transitions"] / theirs["seconds"]


def cql_throughput():
    aim = 40 if "cuda" in DEVICE else 8
    for items, batch_size, target in ((1700, 256, aim), (1700, 1024, 8), (50_000, 256, 60)):
        rates = beside_d3rlpy(Bench(generated_log(200_000, 2000, items), "last"), "cql", batch_size)
        what = f"CQL transitions/s, {items:,} items, batches of {batch_size:,}"
        yield Row(what, *rates, "d3rlpy", target)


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
        yield at_most(f"{name}: seconds to d3rlpy's best NDCG@10", ours, seconds, "d3rlpy", 10)
        ndcg = np.mean([data.ndcg(data.fit(name, 30, seed).policy) for seed in range(2)])
        yield Row(f"{name}: NDCG@10 in 30 s", ndcg, best, "d3rlpy's best", target)
        if name == "bc":
            yield Row(
                "bc: NDCG@10 in 30 s", ndcg, data.ndcg(data.fit("popular").policy), "popular", 3
            )


def sampled_head():
    for items in (1700, 5000):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "wide.toml")
            path.write_text(f"items = {items}\npopulation = 11\n")
            world = WorldBench(path)
        data = Bench(world.log, "time")
        models = data.fit("cql"), data.fit("cql", sampled_items=0)
        what = f"cql, {items:,} items, sampled"
        yield Row(f"{what}: return", *map(world.returns, models), "full head", 0.95)
        yield Row(f"{what}: NDCG@10", *(data.ndcg(m.policy) for m in models), "full head", 0.95)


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
        yield at_most("`demo`: seconds", run_command("demo", "--out", out)[0], 120, "limit")
        seconds, memory, _ = run_command("compare", MOVIELENS, "--out", out)
    yield at_most("`compare` on MovieLens: seconds", seconds, 180, "limit")
    yield at_most("`compare` on MovieLens: GiB", memory, 2, "limit")


BENCHMARKS = [cql_throughput, time_to_quality, sampled_head, cql_in_moody, world_speed, commands]
