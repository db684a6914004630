"""`auto` in the worlds and on real logs, and the sequence models beside RePlay."""

import os
from dataclasses import replace

import numpy as np

from benchmarks.fitting import WorldBench, bench
from benchmarks.harness import MOVIELENS, MOVIETWEETINGS, Row, at_most, run_peer
from benchmarks.windows import sequences
from longplay.evaluation.metrics.intervals import over_seeds

#: Populations that no default was chosen on.
POPULATIONS = range(11, 11 + int(os.environ.get("POPULATIONS", 5)))
SEEDS = range(int(os.environ.get("SEEDS", 3)))
LIKED = {"liked_only": True}
IN_WORLDS = [("bc", LIKED), ("ease", LIKED), ("popular", {}), ("random", {})]
ON_REAL_LOGS = [("bc", LIKED), ("gru4rec", LIKED), ("sasrec", LIKED), ("ease", {}), ("ease", LIKED)]


def auto_in_moody():
    for logger, events, target in (
        ("mixed", 200_000, 0.8),
        ("mixed", 10_000, 0.35),
        ("expert", 200_000, 0.95),
    ):
        runs = []
        for population in POPULATIONS:
            world = WorldBench(f"moody:{population}", logger, events)
            model = world.fit("auto")
            # The same weights, served under the other repeat rule.
            rules = model.card.rules.model_copy(update={"repeats": "allowed"})
            free = replace(model, card=model.card.model_copy(update={"rules": rules}))
            value = world.returns(model)
            runs.append(
                (
                    world.closed(value),
                    value,
                    world.logger,
                    world.returns(free),
                    model.card.fit.seconds,
                )
            )
        closed, value, logged, repeating, seconds = np.mean(runs, 0)
        what = f"auto, moody, {events:,} {logger} events"
        if logger == "expert":
            yield Row(f"{what}: return", value, logged, "its logger", target)
        else:
            yield Row(f"{what}: closed", closed, 1, "oracle", target)
        if events == 200_000:
            yield Row(f"{what}: return with repeats", repeating, value, "without", 0.95)
            yield at_most(f"{what}: seconds to fit", seconds, 120, "limit")


def auto_in_other_worlds():
    for name, target in (
        ("clickbait", 0.85),
        ("acquired", 0.6),
        ("monotony", 0.57),
        ("churn", 0.8),
    ):
        worlds = [WorldBench(f"{name}:{population}") for population in POPULATIONS]
        returns = [world.returns(world.fit("auto")) for world in worlds]
        closed = np.mean(
            [world.closed(value) for world, value in zip(worlds, returns, strict=True)]
        )
        yield Row(f"auto, {name}: closed", closed, 1, "oracle", target)
        best, rival = max(
            (worlds[0].returns(worlds[0].fit(model, **settings)), model)
            for model, settings in IN_WORLDS
        )
        yield Row(
            f"auto, {name}: return, first population",
            returns[0],
            best,
            f"best without RL: {rival}",
            1,
        )


def auto_on_real_logs():
    metric = "ndcg_liked@10"
    for title, path in (("MovieLens", MOVIELENS), ("MovieTweetings", MOVIETWEETINGS)):
        for split in ("last", "time"):
            data = bench(path, split)

            def scored(name, settings, stream, data=data):
                seeds = SEEDS[:1] if name == "ease" else SEEDS
                return over_seeds(
                    [data.draws(data.fit(name, seed=s, **settings).policy, metric) for s in seeds],
                    stream,
                )

            auto = scored("auto", {}, 0)
            others = {
                name + ", liked only" * bool(settings): scored(name, settings, n)
                for n, (name, settings) in enumerate(ON_REAL_LOGS, 1)
            }
            best = max(others, key=lambda name: others[name].value)
            gain = (auto - others[best]).estimate()
            against = f"{best}; paired difference {gain.low:+.4f} to {gain.high:+.4f}"
            yield Row(
                f"auto, {title}, {split}: {metric}", auto.value, others[best].value, against, 1
            )


def sequence_models():
    data = bench(MOVIELENS, "last")
    inputs = sequences(data.dataset)
    for name in ("sasrec", "bert4rec"):
        job = {
            "model": name,
            "n_items": data.dataset.domain.n_items,
            "checkpoints": [20, 40, 60, 80, 100],
        }
        best, seconds = data.best_of(*run_peer("replay", job, **inputs))
        what = f"{name}: seconds to RePlay's best NDCG@10 in 100 s, {best:.4f}"
        yield at_most(what, data.seconds_to_reach(name, best), seconds, "RePlay", 2)


BENCHMARKS = [
    auto_in_moody,
    auto_in_other_worlds,
    auto_on_real_logs,
    sequence_models,
]
