"""Rounds of serve, log and `train --from` over HTTP: `python -m benchmarks.live_loop WORLD`.

The world is anything that `--world` takes. Each round plays new sessions against the server, rotates
its log, and trains on that log alone. The server picks the new file up as it runs.
"""

import argparse
import hashlib
import logging
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import httpx
import numpy as np

import longplay
from benchmarks.harness import Row, serving
from longplay.datasets.columns.roles import parse_pairs
from longplay.worlds.protocol import own_choices, slate_size, step_slates

# A day's traffic is played in a minute, and no ending is believed in a log's last 20 minutes. So the
# server's clock moves on by two seconds whenever it is read.
_FAST_SERVER = """
import itertools, time
time.time_ns = itertools.count(time.time_ns(), 2 * 10**9).__next__
from longplay.cli.main import main
main()
"""
_ROW = np.zeros(1, int)


def play(client, world, user, key):
    """One session's return. The client sends no history: the server has to remember."""
    episode, k = str(key), slate_size(world)
    name = str(user) if user < getattr(world, "n_returning", world.n_users) else episode
    visits, total = world.visit(np.array([user]), np.array([key])), 0.0

    def post(path, **body):
        return client.post(path, json=body).raise_for_status().json()

    for items, feedback in own_choices(world, visits, _ROW):
        event = {"user": name, "item": str(items[0]), "feedback": float(feedback[0])}
        post("/events", events=[event | {"episode": episode}])
    while len((reply := post("/recommend", user=name, episode=episode, k=k))["items"]) == k:
        items = [pick["item"] for pick in reply["items"]]
        feedback, left, capped = step_slates(world, visits, _ROW, np.array([items], int))
        answers = {item: float(f) for item, f in zip(items, feedback[0], strict=True) if f}
        for item, value in (answers or {items[0]: "skip"}).items():
            post("/feedback", decision=reply["decision"], item=item, feedback=value)
        total += float(feedback.sum())
        if left[0] or capped[0]:
            break
    return total


def rounds(world, first_log, model, settings, count=5, sessions=200, explore=0.1, seed=0):
    """Each user's mean return: with the first model, and after each retraining."""
    rng = np.random.default_rng(seed)
    users = np.resize(rng.permutation(world.n_users), sessions)
    _, index, visits = np.unique(users, return_inverse=True, return_counts=True)
    with tempfile.TemporaryDirectory() as folder:
        file, log = Path(folder, "model"), Path(folder, "traffic.jsonl")
        longplay.train(first_log, model, settings=settings, seed=seed, out=file)
        options = file, "--log", log, "--explore", str(explore)
        with (
            serving(*options, program=[sys.executable, "-c", _FAST_SERVER]) as (_, address),
            httpx.Client(base_url=address, trust_env=False, timeout=120) as client,
        ):
            for number in range(count + 1):
                version = hashlib.sha256(file.read_bytes()).hexdigest()
                while not version.startswith(client.get("/health").json()["model"]):
                    time.sleep(0.2)
                returns = [play(client, world, user, rng.integers(2**62)) for user in users]
                yield np.bincount(index, returns) / visits
                if number < count:
                    rotated = log.rename(log.with_suffix(f".{number}"))
                    longplay.train(rotated, from_=file, seed=seed, out=file)


def _error(values):
    return values.std(ddof=1) / np.sqrt(len(values))


def judged(name, returns):
    """Rounds are paired by user."""
    gains = [later - earlier for earlier, later in pairwise(returns)]
    kept = sum(gain.mean() >= -1.96 * _error(gain) for gain in gains)
    yield Row(f"{name}: rounds not significantly worse than the last", kept, len(gains), "all", 1)
    what = f"{name}: the last model's return (gain ± {_error(returns[-1] - returns[0]):.2f})"
    yield Row(what, returns[-1].mean(), returns[0].mean(), "the first's", 1)


def live_loop():
    world = longplay.open_world("moody")
    first_log = longplay.simulate(world, events=2000)
    yield from judged("moody", list(rounds(world, first_log, "auto", {})))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world")
    parser.add_argument("--log", help="the first log, whose items are the world's numbers")
    parser.add_argument("--events", type=int, default=2000, help="or else, so many are simulated")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--set", default="", help="settings, as a=b,c=d")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--sessions", type=int, default=200, help="in each round")
    parser.add_argument("--explore", type=float, default=0.1)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    logging.getLogger("longplay").setLevel(logging.ERROR)
    world, found = longplay.open_world(given.world), []
    first_log = given.log or longplay.simulate(world, events=given.events, seed=given.seed)
    options = given.rounds, given.sessions, given.explore, given.seed
    settings = parse_pairs(given.set, "--set")
    for each in rounds(world, first_log, given.model, settings, *options):
        print(f"After {len(found)} retrainings: {each.mean():.2f} ± {_error(each):.2f}", flush=True)
        found.append(each)
    print(*judged(given.world, found), sep="\n")


BENCHMARKS = [live_loop]

if __name__ == "__main__":
    main()
