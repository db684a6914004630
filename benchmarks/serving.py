"""Explanations, and the server under load on loopback. Needs `wrk`."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import longplay
from benchmarks.generated import generated_log, tagged_log
from benchmarks.harness import MOVIELENS, Row, at_most, serving, timed

# Each request is for a random known user. With `bad`, one in ten is malformed.
SCRIPT = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
function init(arguments) bad = arguments[1] end
function request()
  local body = '{"user": "' .. math.random(0, 1999) .. '"}'
  return wrk.format(nil, nil, nil, (bad and math.random() < 0.1) and "{" or body)
end
function response(status) if status >= 500 then print("server error") end end
"""


def planted_causes():
    rng, rows = np.random.default_rng(0), []
    for user in range(1500):  # item n below 50 is followed, one to four steps on, by item n + 50
        items = rng.integers(100, 400, 12)
        cause = rng.integers(50)
        place = rng.integers(7)
        items[place], items[place + rng.integers(1, 5)] = cause, cause + 50
        rows += [(user, item, step * 60) for step, item in enumerate(items)]
    model = longplay.train(pl.DataFrame(rows, ["user", "item", "time"], orient="row"))
    named = []
    for cause in list(range(50)) * 2:
        items = rng.integers(100, 400, 6)
        items[rng.integers(2, 6)] = cause
        named.append(
            model.explain(history=pl.DataFrame({"item": items}), item=cause + 50).because[0].item
            == str(cause)
        )
    yield Row("auto: a planted item is named first", np.mean(named), 0.9, "limit", 1)
    log, tags = tagged_log()
    has = log.join(tags.select("item", "tag"), "item").filter(pl.col("tag") == pl.col("user") % 40)
    rating = (
        2.5
        + 1.5 * pl.col("time").is_in(has["time"].implode())
        + pl.Series(rng.normal(0, 0.5, len(log)))
    )
    model = longplay.train(
        log.with_columns(rating=(rating * 2).round().clip(1, 10) / 2), task="ratings", tags=tags
    )
    pairs = [(user, tags.filter(tag=user % 40)["item"][user]) for user in range(100)]
    named = [model.explain(user, item=item).tags[0].tag == str(user % 40) for user, item in pairs]
    yield Row("ddpg: a planted tag is named first", np.mean(named), 0.9, "limit", 1)


def explanation_speed():
    log = longplay.read_log(MOVIELENS, items=MOVIELENS.with_name("movies.csv"))
    for name, task in (("auto", "next-item"), ("ddpg", "ratings")):
        model = longplay.train(log, name, task=task, settings={"steps": 100})
        item = "1" if task == "ratings" else None
        times = [1000 * timed(model.explain, user, item=item)[0] for user in range(1, 61)]
        yield at_most(
            f"{name}: ms for an explanation, median of 60 users", np.median(times), 50, "limit", 1
        )
        yield at_most(f"{name}: the same, 90th percentile", np.quantile(times, 0.9), 50, "limit")


def wrk(*arguments):
    out = subprocess.run(
        ["wrk", "--latency", "-t1", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    units = {"us": 1e-3, "ms": 1, "s": 1e3}
    found = {
        share: float(value) * units[unit]
        for share, value, unit in re.findall(r"(\d\d)%\s+([\d.]+)(\w+)", out)
    }
    return found["50"], found["99"], float(re.search(r"Requests/sec:\s+(\S+)", out)[1]), out


def server():
    with tempfile.TemporaryDirectory() as folder:
        file, other, script, log = (
            Path(folder, name) for name in ("model", "other", "post.lua", "log.jsonl")
        )
        events = generated_log(100_000, 2000, 10_000)
        for seed, path in enumerate((file, other)):
            longplay.train(events, settings={"steps": 50}, seed=seed, out=path)
        script.write_text(SCRIPT)
        with serving(file, "--log", log) as (process, address):
            yield from _latency(address, script)
            acknowledged = yield from _soak(process, address, script, file, other)
        kept = longplay.read_log(log).events.filter(pl.col("feedback") > 0).height
        yield Row("acknowledged feedbacks in the log after kill -9", kept, acknowledged, "sent", 1)


def _latency(address, script):
    health = wrk("-c1", "-d3", f"{address}/health")
    picks = wrk("-c1", "-d3", "-s", script, f"{address}/recommend")
    yield at_most(
        "/recommend, known user, 10,000 items: median ms", picks[0], health[0], "/health", 0.333
    )
    health = wrk("-c16", "-d3", f"{address}/health")
    picks = wrk("-c16", "-d3", "-s", script, f"{address}/recommend")
    yield Row(
        f"/recommend, 16 connections: requests/s (p99 {picks[1]:.1f} ms)",
        picks[2],
        health[2],
        "/health",
        0.333,
    )
    with httpx.Client(base_url=address, trust_env=False) as client:
        body = {"history": [{"item": item, "feedback": 4} for item in range(20)]}
        times = [1000 * timed(client.post, "/recommend", json=body)[0] for _ in range(50)]
    yield at_most(
        "/recommend, a history of 20: median ms", np.median(times), 50, "an explanation's limit", 1
    )


def _soak(process, address, script, file, other):
    def memory():
        return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) / 256

    command = ["wrk", "-t1", "-c8", "-d60", "-s", script, f"{address}/recommend", "--", "bad"]
    sent, versions, began, early = 0, set(), time.monotonic(), None
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as load,
        httpx.Client(base_url=address, trust_env=False) as client,
    ):
        while load.poll() is None:
            reply = client.post("/recommend", json={"user": "1"}).raise_for_status().json()
            body = {"decision": reply["decision"], "item": reply["items"][0]["item"], "feedback": 5}
            sent += client.post("/feedback", json=body).raise_for_status().is_success
            versions.add(reply["model"])
            if other.exists() and time.monotonic() - began > 5:
                other.replace(file)
            early = early or (time.monotonic() - began > 30 and memory())
            time.sleep(0.05)
        out = load.stdout.read()
    failures = out.count("server error") + out.count("Socket errors")
    yield at_most(
        f"60 s of load over {len(versions)} model versions: 1 + failures",
        1 + failures,
        1,
        "limit",
        1,
    )
    yield at_most("MiB at 60 s", memory(), early, "at 30 s", 0.95)
    return sent


BENCHMARKS = [planted_causes, explanation_speed, server]
