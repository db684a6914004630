"""Live state over HTTP on loopback: replayed traffic, speed, and failures. Needs `redis-server`."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path
from threading import Event

import numpy as np
import polars as pl
from pydantic_core import from_json, to_json

import longplay
from benchmarks.generated import generated_log
from benchmarks.harness import Row, at_most, run_command, serving, timed

_ITEMS = 40


class Client:
    """The standard library's client, which costs far less than a request does."""

    def __init__(self, address):
        self.connection = HTTPConnection(address.removeprefix("http://"), timeout=60)

    def send(self, path, **body):
        method, data = ("POST", to_json(body)) if body else ("GET", None)
        self.connection.request(method, path, data, {"Content-Type": "application/json"})
        reply = self.connection.getresponse()
        return reply.status, from_json(reply.read())

    def __call__(self, path, **body):
        status, reply = self.send(path, **body)
        assert status == 200, reply
        return reply


def click_rate(taste, item):
    return 0.8 if item % 4 == taste % 4 else 0.1


def _clicks(rng):
    user, item = np.divmod(rng.permutation(300 * _ITEMS)[:3600], _ITEMS)
    click = rng.random(len(user)) < np.vectorize(click_rate)(user, item)
    return pl.DataFrame({"user": user, "item": item, "click": click * 1, "time": 10**9 + user})


def _request(kind, rng):
    """A user's taste, and what is asked for them."""
    user = int(rng.integers(300))
    liked = [{"item": 4 * n + user % 4, "feedback": 1} for n in rng.permutation(10)[:3].tolist()]
    return user, {
        "histories": {"history": liked},
        "candidates": {"user": user, "candidates": rng.permutation(_ITEMS)[:6].tolist()},
        "returning users": {"user": user},
    }[kind]


def own_traffic():
    """The truth is the mean chance of a click on the list's first pick without exploration."""
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        file, log, store = (Path(folder, name) for name in ("model", "log", "store"))
        longplay.train(_clicks(rng).with_columns(time=10**9 + pl.int_range(3600)), "ease", out=file)
        with (
            serving(file, "--store", store, "--log", log, "--explore", "0.3") as (_, exploring),
            serving(file, "--store", store) as (_, greedy),
        ):
            for kind in ("histories", "candidates", "returning users"):
                served, oracle, truth = Client(exploring), Client(greedy), []
                for _ in range(1200):
                    taste, body = _request(kind, rng)
                    if not (best := oracle("/recommend", k=1, **body)["items"]):
                        continue
                    truth.append(click_rate(taste, int(best[0]["item"])))
                    reply = served("/recommend", k=1, **body)
                    item = reply["items"][0]["item"]
                    if rng.random() < click_rate(taste, int(item)):
                        served("/feedback", decision=reply["decision"], item=item)
                rotated = log.rename(log.with_name(kind))
                found = longplay.evaluate(file, rotated, metrics="snips").metrics["snips"]
                what = f"{kind}: snips {found.value:.3f} ({found.low:.3f} to {found.high:.3f})"
                holds = found.low <= np.mean(truth) <= found.high
                yield Row(f"{what} holds the true {np.mean(truth):.3f}", holds * 1, 1, "yes", 1)


def _cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def event_then_list(models=("ease", "auto")):
    events, rng = generated_log(100_000, 2000, 10_000), np.random.default_rng(0)
    for name in models:
        with tempfile.TemporaryDirectory() as folder:
            file, settings = Path(folder, "model"), {"steps": 50} if name == "auto" else {}
            longplay.train(events, name, settings=settings, out=file)
            with serving(file, "--log", Path(folder, "log")) as (process, address):
                client = Client(address)

                def both(client=client):
                    user, item = rng.integers([1000, 10_000]).tolist()
                    client("/events", events=[{"user": user, "item": item}])
                    client("/recommend", user=user)

                def looked_up(client=client):
                    client("/recommend", user=int(rng.integers(1000, 2000)))

                both()
                cpu, times = np.zeros(3), [[], [], []]
                turns = [[partial(client, "/health")] * 1000, [both] * 200, [looked_up] * 400]
                for _ in range(3):  # in turns, so that all meet the same machine
                    for n, calls in enumerate(turns):
                        began = _cpu_seconds(process)
                        times[n] += [1000 * timed(call)[0] for call in calls]
                        cpu[n] += 1000 * (_cpu_seconds(process) - began) / len(calls) / 3
        health, pair, _ = map(np.median, times)
        rate, p99 = 2000 / np.mean(times[1]), np.quantile(times[1], 0.99)
        what = f"{name}: an event and a list, median ms ({rate:,.0f} requests/s, p99 {p99:.1f} ms)"
        yield at_most(what, pair, health, "/health", 1 / 25)
        yield at_most(f"{name}: the same, the server's CPU ms", cpu[1], cpu[0], "/health", 1 / 25)
        yield at_most(
            f"{name}: a list with no live event, CPU ms", cpu[2], cpu[0], "/health", 1 / 3
        )


@contextmanager
def _redis(port, folder):
    program = shutil.which("redis-server") or Path(sys.prefix, "servers", "bin", "redis-server")
    options = f"--bind 127.0.0.1 --port {port} --appendonly yes --dir".split()
    with subprocess.Popen([program, *options, folder], stdout=subprocess.PIPE) as process:
        try:
            next(line for line in process.stdout if b"Ready to accept" in line)
            yield process
        finally:
            process.kill()


def _load(addresses, worker, stop):
    """Each user does a few things, with any copy. Gives what was acknowledged, and all statuses."""
    clients, acknowledged, statuses = list(map(Client, addresses)), set(), Counter()
    rng = np.random.default_rng(worker)

    def send(path, **body):
        client = clients[rng.integers(len(clients))]
        try:
            status, reply = client.send(path, **body)
        except OSError, HTTPException:
            client.connection.close()  # the next request opens it again
            if client is clients[-1]:  # the copy that is not killed
                statuses[path, "no reply"] += 1
            return None
        statuses[path, status] += 1
        return reply if status == 200 else None

    for number in count():
        if stop.is_set():
            return acknowledged, statuses
        user, item = f"{worker}-{number // 5}", str(number % _ITEMS)
        if send("/events", events=[{"user": user, "item": item, "id": number}]):
            acknowledged.add((user, item))
        if reply := send("/recommend", user=user, k=1):
            statuses["model", reply["model"]] += 1
            item = reply["items"][0]["item"]
            if send("/feedback", decision=reply["decision"], item=item):
                acknowledged.add((user, item))


def failures(seconds=4):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        file, log, stop = Path(folder, "model"), Path(folder, "log"), Event()
        longplay.train(_clicks(np.random.default_rng(0)).drop("time"), "ease", out=file)
        redis = stack.enter_context(_redis(port, folder))
        options = file, "--log", log, "--store", f"redis://127.0.0.1:{port}"
        copies, addresses = zip(
            *(stack.enter_context(serving(*options)) for _ in "ab"), strict=True
        )
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(stop.set)
        loads = [pool.submit(_load, addresses, worker, stop) for worker in range(4)]
        for step in (
            redis.kill,
            lambda: stack.enter_context(_redis(port, folder)),
            lambda: run_command("train", log, "--from", file, "--out", file),
            lambda: None,
            copies[0].kill,
            stop.set,
        ):
            time.sleep(seconds)
            step()
        acknowledged = set().union(*(load.result()[0] for load in loads))
        statuses, client = (
            sum((load.result()[1] for load in loads), Counter()),
            Client(addresses[1]),
        )
        users = {user for user, _ in acknowledged}
        stored = {(u, e["item"]) for u in users for e in client(f"/users/{u}")["events"]}
        logged = set(longplay.read_log(log).events.filter(feedback=1)["user", "item"].rows())
    for place, kept in (("Redis", stored), ("the log", logged)):
        what = f"acknowledged writes that are in {place}"
        yield Row(what, len(acknowledged & kept), len(acknowledged), "acknowledged", 1)
    refused = statuses.pop(("/events", 503), 0) + statuses.pop(("/feedback", 503), 0)
    models = sum(path == "model" for path, _ in statuses)
    failed = sum(n for (path, status), n in statuses.items() if path != "model" and status != 200)
    what = f"{statuses['/recommend', 200]:,} lists of {models} models, {refused:,} refused writes"
    yield at_most(f"{what}: 1 + other failures", 1 + failed, 1, "limit")


BENCHMARKS = [own_traffic, event_then_list, failures]
