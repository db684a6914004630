"""`auto` and the verdict against the truth: python -m benchmarks.random_worlds FILE 1000-1029.

Each world gets one log and one `compare`, and adds a line to FILE. Processes that are given the same
FILE share the work, and with no worlds it is only summarised. Seeds below 100 are for development.
Those from 1000 are for reporting, and should be run once.

A world is a range of `random:N` seeds, or anything that `--world` takes. It can also be
`module:Class` for a class with the two methods of `Simulated`, which then plays by its own rules.
"""

import argparse
import copy
import fcntl
import json
import logging
import re
import tempfile
import time
import traceback
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch
from urllib.parse import quote

import numpy as np
import polars as pl
from scipy import stats

import longplay
from longplay.evaluation import next_item
from longplay.evaluation.evaluator import without_looking_ahead
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import score_in_world
from longplay.registry import names_a_class
from longplay.studies.verdict_audit import audit, summarise
from longplay.worlds.generated.world import RandomWorld

FIELD = "auto,cql,bc,ease,popular,random"
ABLATIONS = ("curiosity", "drift", "ranker")


class Metered(RandomWorld):
    """Adds up each session's expected feedback. That has the return's mean, and far less noise."""

    def __init__(self, config):
        self.played = []
        super().__init__(config)

    def visit(self, users, keys):
        self.played.append(visits := super().visit(users, keys))
        return visits

    def returns(self, play, *arguments):
        """Of each episode that `play` plays."""
        self.concerns  # noqa: B018  (the oracle's trial sessions must not be counted)
        self.played.clear()
        play(*arguments)
        return np.concatenate([visits.expected for visits in self.played])


class Simulated:
    """A world that `--world` takes. Every policy meets the same users, with the same luck."""

    def __init__(self, name):
        world = longplay.open_world(name)
        self.world = Metered(world.config) if isinstance(world, RandomWorld) else world

    def log(self, events, seed):
        return longplay.simulate(self.world, events=events, seed=seed)

    def true_return(self, policy, episodes):
        """Of a model, or of "logger" or "oracle". None if the world has no such policy."""
        world, test = self.world, OnlineTest(self.world, episodes)
        play, arguments = score_in_world, (policy, test)
        if isinstance(policy, str):
            usual = "mixed" if "mixed" in world.loggers else world.loggers[0]
            play, arguments = test.score_logger, (usual if policy == "logger" else policy,)
            if arguments[0] not in world.loggers:
                return None
        if isinstance(world, Metered):
            return float(world.returns(play, *arguments).mean())
        return play(*arguments)["return"].value


def open_simulated(name):
    own = names_a_class(name) and not name.startswith("gym:") and resolve_name(name)
    return own() if hasattr(own, "true_return") else Simulated(name)


def ablated(model, part):
    """`auto` served without one part."""
    policy = copy.copy(model.policy)
    if not policy.plans:
        return model
    blend, planner = policy.served, policy.served.planner
    policy.served = {
        "curiosity": replace(blend, planner=replace(planner, curiosity=0)),
        "drift": replace(
            blend, planner=replace(planner, inference=replace(planner.inference, drift=0))
        ),
        "ranker": replace(blend, weight=1e3 * blend.weight),
    }[part]
    return replace(model, policy=policy)


def compared(log, options):
    """The models, and what to record of the verdict once their true returns are known."""
    with (
        tempfile.TemporaryDirectory() as out,
        patch.object(next_item, "decide", wraps=next_item.decide) as decide,
    ):
        found = longplay.compare(log, options.models, out=out, refit=False, device=options.device)
        files = {label: model.file for label, model in found.models.items() if not model.error}
        models = {
            label: longplay.load(file, device=options.device) for label, file in files.items()
        }
    return models, lambda true: {
        "estimates": {
            label: {metric: each.value for metric, each in found.models[label].metrics.items()}
            for label in files
        },
        "verdict": found.verdict.model_dump(mode="json", exclude={"trust", "file", "command"}),
        "facts": found.facts.model_dump(mode="json"),
        "audit": audit(*decide.call_args.args[:3], true),
    }


def trained(log, options):
    names = options.models.split(",")
    models = {name: longplay.train(log, name, device=options.device) for name in names}
    return models, lambda true: {"audit": []}


def measure(name, options):
    began, world = time.process_time(), open_simulated(name)
    log = world.log(options.events, options.seed)
    models, judged = (trained if options.no_verdict else compared)(log, options)
    fitted, field = time.process_time(), list(models)
    if auto := models.get("auto"):
        models["myopic"] = without_looking_ahead(auto)
        models |= {f"no {part}": ablated(auto, part) for part in options.ablations}
    policies = models | {"logger": "logger", "oracle": "oracle"}
    true = {label: world.true_return(each, options.episodes) for label, each in policies.items()}
    config = getattr(getattr(world, "world", None), "config", None)
    return judged(true) | {
        "events": len(log),
        "lasting": getattr(config, "lasting", None),
        "field": field,
        "true": true,
        "cpu_seconds": {"fits": fitted - began, "truth": time.process_time() - fitted},
    }


def table_row(result):
    true, verdict = result["true"], ""
    returns = ", ".join(f"{label} {each:.4g}" for label, each in true.items() if each is not None)
    for row in result["audit"][:1]:
        expected = "none" if row["expected gain"] is None else f"{row['expected gain']:+.0%}"
        verdict = f"{row['action']} {row['pick']}: {expected} for a true {row['true gain']:+.0%}"
    return f"| {result['world']} | {returns} | {verdict} |"


def auto_summary(results):
    """Over the random worlds among `results`."""
    drawn = [each for each in results if each["lasting"] is not None and "auto" in each["true"]]
    if not drawn:
        return

    def is_behind(result):
        rivals = [*set(result["field"]) - {"auto"}, "logger"]
        return result["true"]["auto"] < 0.95 * max(result["true"][label] for label in rivals)

    def gains(results, label):
        return [each["true"]["auto"] / each["true"][label] - 1 for each in results]

    returns = [result["true"] for result in drawn]
    ways = [(each["auto"] - each["logger"]) / (each["oracle"] - each["logger"]) for each in returns]
    yield f"Of the way from logger to oracle: {_mean(ways)}. The target is 60%."
    yield (
        f"Below 95% of the better of the logger and the best rival: {sum(map(is_behind, drawn))} "
        f"of {len(drawn)} worlds. The target is at most a tenth of them."
    )
    if costs := gains([each for each in drawn if not each["lasting"]], "myopic"):
        yield (
            f"Against gamma=0, with no lasting effect: {_mean(costs)}, and {min(costs):.1%} at "
            "worst. The target is never below -3%."
        )
    if lasting := gains([each for each in drawn if each["lasting"]], "myopic"):
        yield f"Against gamma=0, with lasting effects: {_mean(lasting)}."
    for label in (f"no {part}" for part in ABLATIONS):
        if found := gains([each for each in drawn if label in each["true"]], label):
            yield f"Against {label}: {_mean(found)}."


def _mean(values):
    """With Student's 95% interval over worlds."""
    if len(values) == 1:
        return f"{values[0]:.1%} in one world"
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return f"{np.mean(values):.1%} ({low:.1%} to {high:.1%}) over {len(values)} worlds"


def world_names(given):
    for each in given:
        if seeds := re.fullmatch(r"(\d+)(?:-(\d+))?", each):
            yield from (f"random:{n}" for n in range(int(seeds[1]), int(seeds[2] or seeds[1]) + 1))
        else:
            yield each


def read_results(file):
    with file.open("a+") as lines:
        fcntl.flock(lines, fcntl.LOCK_SH)
        lines.seek(0)
        return [json.loads(line) for line in lines]


def run_once(name, options):
    """Unless the file has this log already, or another process is at work on it."""
    key = {"world": name, "seed": options.seed}
    locks = options.file.with_name(f"{options.file.name}.locks")
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / quote(f"{name} {options.seed}", safe="")).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        if any(key.items() <= result.items() for result in read_results(options.file)):
            return
        result = key | measure(name, options)
        with options.file.open("a") as lines:
            fcntl.flock(lines, fcntl.LOCK_EX)
            print(json.dumps(result), file=lines)
        print(table_row(result), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="JSON lines. A log that is in it is not run again.")
    parser.add_argument("worlds", nargs="*")
    parser.add_argument("--events", type=int, default=200_000, help="70%% of them train.")
    parser.add_argument("--episodes", type=int, default=1000, help="For each true return.")
    parser.add_argument("--seed", type=int, default=0, help="Of each log.")
    parser.add_argument("--models", default=FIELD)
    parser.add_argument("--no-verdict", action="store_true", help="`train` on the whole log.")
    parser.add_argument("--ablations", nargs="*", default=(), choices=ABLATIONS)
    parser.add_argument("--device", default="auto")
    options, failed = parser.parse_args(), []
    logging.getLogger("longplay").setLevel(logging.ERROR)
    for name in world_names(options.worlds):
        try:
            run_once(name, options)
        except Exception:  # one world's failure must not cost the others their results
            traceback.print_exc()
            failed.append(name)
    if results := read_results(options.file):
        print(
            "\n| world | true returns | verdict |\n|---|---|---|",
            *map(table_row, results),
            sep="\n",
        )
        with pl.Config(
            tbl_formatting="MARKDOWN", tbl_rows=-1, fmt_str_lengths=80, float_precision=2
        ):
            if audits := [row for each in results for row in each["audit"]]:
                print("", summarise(audits), sep="\n")
        print("", *auto_summary(results), sep="\n")
    if failed:
        raise SystemExit(f"Failed, and so left out: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
