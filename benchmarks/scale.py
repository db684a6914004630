"""Generated logs of 20M events, and of 1M items, through the command line."""

import json
import tempfile
from functools import cache
from pathlib import Path

import polars as pl

import longplay
from benchmarks.generated import generated_log
from benchmarks.harness import Row, at_most, least_time, run_command

_FOLDER = tempfile.TemporaryDirectory()
FOLDER = Path(_FOLDER.name)
LARGE, SMALL = (20_000_000, 140_000, 27_000), (2_000_000, 14_000, 27_000)


@cache
def files(size):
    """A log as CSV, and apart from it the last events of 5,000 of its users."""
    log = generated_log(*size)
    last = (pl.col("user") < 5000) & (pl.col("time") == pl.col("time").max().over("user"))
    paths = [FOLDER / f"{name}-{size[0]}-{size[2]}.csv" for name in ("log", "last")]
    for path, rows in zip(paths, (~last, last), strict=True):
        log.filter(rows).write_csv(path)
    return paths


def ndcg(model, last):
    printed = run_command("evaluate", model, "--log", last, "--metrics", "ndcg", "--json")[2]
    return json.loads(printed)["metrics"]["ndcg@10"]["value"]


def inspect_large():
    log, _ = files(LARGE)
    ours, bare = (least_time(read, log, repeats=2)[0] for read in (longplay.inspect, pl.read_csv))
    yield at_most("inspect, 20M events: seconds", ours, bare, "polars' read_csv", 0.2)


def train_large():
    runs = {}
    for size in (SMALL, LARGE):
        log, last = files(size)
        one_pass = ["--set", f"steps={size[0] // 1024}"] if size is SMALL else []
        seconds, memory, printed = run_command(
            "train", log, *one_pass, "--out", FOLDER / "auto", "--json"
        )
        fit = json.loads(printed)
        runs[size] = seconds - fit["seconds"] * (1 - size[0] / fit["transitions"]), memory
    run_command("train", log, "--model", "popular", "--out", FOLDER / "popular")
    yield at_most("train, 20M events: seconds", seconds, 600, "limit")
    yield at_most("train, 20M events: GiB", memory, 4, "limit")
    yield Row(
        "its NDCG@10", *(ndcg(FOLDER / name, last) for name in ("auto", "popular")), "popular", 1
    )
    for what, large, small, most in zip(
        ("seconds to read and make one pass", "GiB"),
        runs[LARGE],
        runs[SMALL],
        (12, 10),
        strict=True,
    ):
        yield at_most(f"20M events: {what}", large, small, "2M events", 1 / most)


def compare_large():
    seconds, memory, printed = run_command(
        "compare", files(LARGE)[0], "--budget", 1200, "--out", FOLDER
    )
    assert "A seeded sample of users is scored" in printed
    yield at_most("compare --budget 1200, 20M events: seconds", seconds, 1500, "limit")
    yield at_most("compare --budget 1200, 20M events: GiB", memory, 8, "limit")


def million_items():
    log, _ = files((5_000_000, 100_000, 1_000_000))
    model, recent = FOLDER / "wide", FOLDER / "recent.csv"
    pl.read_csv(log).filter(pl.col("user") < 10_000).unique("user").write_csv(recent)
    for what, command in (
        ("train --budget 60", ["train", log, "--budget", 60, "--out", model]),
        ("recommend for 10,000 users", ["recommend", model, "--history", recent]),
    ):
        seconds, memory, _ = run_command(*command)
        yield at_most(f"1M items, {what} ({seconds:.0f} s): GiB", memory, 8, "limit")


BENCHMARKS = [inspect_large, train_large, compare_large, million_items]
