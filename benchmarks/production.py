"""Slates, attributes, candidates and `train --from`; and estimates beside Open Bandit Pipeline's."""

import tempfile
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import expit

import longplay
from benchmarks.generated import generated_log
from benchmarks.harness import (
    DATA,
    MOVIELENS,
    MOVIETWEETINGS,
    Row,
    at_most,
    least_time,
    run_peer,
    timed,
)
from benchmarks.next_item import POPULATIONS, SEEDS
from longplay.datasets.policy_table import read_policy
from longplay.evaluation.metrics.intervals import Resampler
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.policy_table import estimate_table, feedback_tables, policy_rows
from longplay.evaluation.world_scores import score_in_world


def shop():
    """The verdict never sees the world. The click model is `auto`'s network, aiming at no future."""
    runs = []
    for population in POPULATIONS:
        world = longplay.open_world(f"shop:{population}")
        events, test = longplay.simulate(world, "mixed", 500_000), OnlineTest(world, 5000)
        log = longplay.read_log(events, users=world.attributes, context="device")
        with tempfile.TemporaryDirectory() as out:
            field = "auto,cql,clicks=auto,bc,popular,random"
            settings = {"clicks.lean": 0}
            result = longplay.compare(
                log, field, settings=settings, budget=200, refit=False, out=out
            )
            true = {
                label: score_in_world(longplay.load(model.file), test)["return"].value
                for label, model in result.models.items()
            }
        logger, oracle = (test.score_logger(name)["return"].value for name in ("mixed", "oracle"))
        picked, closed = true[result.verdict.pick], (true["auto"] - logger) / (oracle - logger)
        runs.append(
            (
                true["auto"],
                logger,
                max(true["clicks"], true["bc"]),
                closed,
                picked / max(true.values()),
            )
        )
    auto, logger, clicks, closed, _ = np.mean(runs, 0)
    yield Row("shop: auto's return", auto, logger, "its logger", 1)
    yield Row("shop: auto's return", auto, clicks, "the better click model", 1)
    yield Row("shop: closed", closed, 1, "oracle", 0.6)
    yield Row(
        "shop: the verdict's pick, at worst", min(run[-1] for run in runs), 1, "the best", 0.95
    )


def attributes_alone():
    """Each user has 5 rows. Their country and their age decide what they click."""
    rng, size, items = np.random.default_rng(11), 100_000, 200
    users = pl.DataFrame({"user": np.arange(22_000)})
    users = users.with_columns(
        country=rng.choice(list("abcdef"), 22_000), age=rng.uniform(18, 80, 22_000)
    )
    country = np.unique(users["country"].to_numpy(), return_inverse=True)[1]
    chance = expit(
        rng.normal(-2, 1, (6, items))[country]
        + np.outer((users["age"] - 49) / 18, rng.normal(0, 0.7, items))
    )
    user, item = np.arange(size) // 5, rng.integers(items, size=size)
    log = pl.DataFrame({"user": user, "item": item, "click": rng.random(size) < chance[user, item]})
    picks = longplay.train(log, users=users).recommend(range(20_000, 22_000))
    got = chance[picks["user"].cast(int), picks["item"].cast(int)].mean()
    blind, knowing = np.sort(chance.mean(0))[-10:].mean(), np.sort(chance[20_000:])[:, -10:].mean()
    yield Row(
        "new users: gain in the top 10's click rate",
        got - blind,
        knowing - blind,
        "true attributes",
        0.8,
    )


def open_bandit():
    log, own = (
        longplay.read_log(DATA / "open-bandit/random-men.csv"),
        DATA / "open-bandit/bts-men.csv",
    )
    policy, rate = read_policy(own, log.columns), pl.read_csv(own)["click"].mean()
    seconds, found = least_time(estimate_table, log, policy, 0)
    rows = policy_rows(log, policy)
    tables, fold = feedback_tables(rows)
    job = {"resamples": len(Resampler(rows.unit).weights)}
    theirs, _ = run_peer(
        "obp", job, without_pins="obp==0.5.7", tables=tables, fold=fold, **vars(rows)
    )
    for name, value in theirs["values"].items():
        ours = found.metrics[name]
        what = f"Open Bandit, {name}: {ours.low:.4f} to {ours.high:.4f}, for a true {rate:.4f}"
        yield Row(what, ours.value, value, "Open Bandit Pipeline", 1 - 1e-9)
    yield at_most("Open Bandit: seconds, with intervals", seconds, theirs["seconds"], "the same", 5)


def going_on():
    """70% of the events train, 7% more arrive, and the rest test."""
    for title, path in (("MovieLens", MOVIELENS), ("MovieTweetings", MOVIETWEETINGS)):
        log, runs = longplay.read_log(path), []
        old, new, test = (
            replace(log, events=log.events[int(a * len(log)) : int(b * len(log))])
            for a, b in ((0, 0.7), (0, 0.77), (0.77, 1))
        )
        for seed in SEEDS:
            earlier = longplay.train(old, seed=seed)
            fits = (
                timed(longplay.train, new, from_=earlier, seed=seed),
                timed(longplay.train, new, seed=seed),
            )
            scores = [
                longplay.evaluate(model, test, metrics="ndcg").metrics["ndcg@10"].value
                for _, model in fits
            ]
            runs.append([*scores, *(seconds for seconds, _ in fits)])
        ours, full, seconds, full_seconds = np.mean(runs, 0)
        yield Row(f"train --from, {title}: NDCG@10", ours, full, "retraining", 0.98)
        yield at_most(f"train --from, {title}: seconds", seconds, full_seconds, "retraining", 5)


def candidates():
    seconds, rng = [], np.random.default_rng(0)
    for items in (10_000, 1_000_000):
        log = generated_log(1_000_000, 20_000, items)
        model = longplay.train(log, settings={"steps": 10, "recommended": "yes"})
        lists = pl.DataFrame(
            {"user": np.repeat(np.arange(5000), 200), "item": rng.integers(items, size=10**6)}
        )
        seconds.append(least_time(model.recommend, candidates=lists, repeats=3)[0])
    yield Row(
        "200 candidates of 1M items, 5,000 users: seconds", *seconds[::-1], "of 10,000", 0.5, True
    )


BENCHMARKS = [shop, attributes_alone, open_bandit, going_on, candidates]
