"""Training on a GPU beside the same machine's CPU. Without CUDA there are no rows."""

import numpy as np
import polars as pl
import torch

import longplay
from benchmarks.fitting import WorldBench
from benchmarks.harness import Row, at_most, timed

DEVICES = ("cuda", "cpu")


def _update_rate(log, name, device, task="next-item", **settings):
    """Updates a second, over the last half of a three-second fit."""
    settings |= {"steps": 10**7}
    fit = longplay.train(log, name, task=task, settings=settings, budget=3, device=device).card.fit
    first = next(point for point in fit.curve if point.step >= fit.curve[-1].step / 2)
    return (fit.curve[-1].step - first.step) / (fit.curve[-1].seconds - first.seconds)


def gpu_updates():
    if not torch.cuda.is_available():
        return
    small = longplay.read_log(longplay.simulate("moody", "mixed", 50_000))
    users, items = np.random.default_rng(0).integers(100_000, size=(2, 500_000))
    large = longplay.read_log(pl.DataFrame({"user": users, "item": items, "time": range(500_000)}))
    for what, log, name, settings in (
        *((name, small, name, {}) for name in ("bc", "cql", "sac", "sasrec")),
        ("cql, batches of 16,384", small, "cql", {"batch_size": 16_384}),
        ("cql, 100,000 users and items", large, "cql", {}),
        ("ddpg", small, "ddpg", {"task": "ratings"}),
    ):
        for device in DEVICES:  # loads the kernels
            longplay.train(
                log,
                name,
                task=settings.get("task", "next-item"),
                settings={"steps": 5},
                device=device,
            )
        gpu, cpu = (_update_rate(log, name, device, **settings) for device in DEVICES)
        yield Row(f"{what}: updates a second on a GPU", gpu, cpu, "CPU", 1)


def gpu_quality():
    if not torch.cuda.is_available():
        return
    bench = WorldBench("clickbait")
    for name in ("auto", "cql"):
        fits = [timed(longplay.train, bench.log, name, device=device) for device in DEVICES]
        yield at_most(f"{name} in clickbait: seconds to train", fits[0][0], fits[1][0], "CPU")
        gpu, cpu = (bench.returns(model) for _, model in fits)
        yield Row(f"{name} in clickbait: return, trained on a GPU", gpu, cpu, "CPU", 0.9)


BENCHMARKS = [gpu_updates, gpu_quality]
