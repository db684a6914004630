"""`auto` in worlds that it was not written for: python -m benchmarks.random_worlds 1000 1030.

Seeds below 100 are for development. Those from 1000 are for reporting, and should be run once.
"""

import argparse
import copy
import json
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

import longplay
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import score_in_world
from longplay.worlds.generated.config import draw_config
from longplay.worlds.generated.world import RandomWorld

RIVALS = ("cql", "bc", "ease", "popular")
ABLATIONS = ("curiosity", "drift", "ranker")
HEADER = (
    "| seed | feedback | lasting effects | logger | oracle | best rival | auto | of the way "
    "| against gamma=0 |\n" + "|---" * 9 + "|"
)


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


def ablated(model, part):
    """`auto` served without one part. `myopic` is the very model that `gamma=0` would give."""
    policy = copy.copy(model.policy)
    if not policy.plans:
        return model
    blend, planner = policy.served, policy.served.planner
    prices = copy.deepcopy(planner.prices)
    prices.unit.zero_()
    policy.served = {
        "myopic": replace(blend, planner=replace(planner, prices=prices)),
        "curiosity": replace(blend, planner=replace(planner, curiosity=0)),
        "drift": replace(
            blend, planner=replace(planner, inference=replace(planner.inference, drift=0))
        ),
        "ranker": replace(blend, weight=1e3 * blend.weight),
    }[part]
    return replace(model, policy=policy)


def measure(seed, events, episodes, rivals, ablations):
    world = Metered(draw_config(seed))
    log, test = longplay.simulate(world, events=events), OnlineTest(world, episodes)
    returns = {
        "logger": world.returns(test.score_logger, "mixed"),
        "oracle": world.returns(test.score_logger, "oracle"),
    }
    auto = longplay.train(log)
    models = {"auto": auto} | {label: ablated(auto, label) for label in ("myopic", *ablations)}
    for label, model in (models | {name: longplay.train(log, name) for name in rivals}).items():
        returns[label] = world.returns(score_in_world, model, test)

    def ratio(above, below):
        found = test.resampler.ratio(test.users, above, below).estimate()
        return [found.value, found.low, found.high]

    means = {label: float(each.mean()) for label, each in returns.items()}
    return {
        "seed": seed,
        "feedback": world.config.feedback,
        "lasting": world.config.lasting,
        "rival": max(rivals, key=means.get),
        "returns": means,
        "way": ratio(*(returns[label] - returns["logger"] for label in ("auto", "oracle"))),
        "gain": ratio(returns["auto"] - returns["myopic"], returns["myopic"]),
    }


def table_row(result):
    returns, rival = result["returns"], result["rival"]
    cells = [
        result["seed"],
        result["feedback"],
        ", ".join(result["lasting"]) or "none",
        f"{returns['logger']:.4g}",
        f"{returns['oracle']:.4g}",
        f"{returns[rival]:.4g} ({rival})",
        f"{returns['auto']:.4g}",
        _interval(*result["way"]),
        _interval(*result["gain"]),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def summary(results):
    def is_behind(result):
        returns = result["returns"]
        return returns["auto"] < 0.95 * max(returns["logger"], returns[result["rival"]])

    ways = [result["way"][0] for result in results]
    gains = [result["gain"][0] for result in results if result["lasting"]]
    costs = [result["gain"][0] for result in results if not result["lasting"]]
    yield f"Of the way from logger to oracle: {_mean(ways)}. The target is 60%."
    yield (
        f"Below 95% of the better of the logger and the best rival: {sum(map(is_behind, results))} "
        f"of {len(results)} worlds. The target is at most a tenth of them."
    )
    if costs:
        yield (
            f"Against gamma=0, with no lasting effect: {_mean(costs)}, and {min(costs):.1%} at "
            "worst. The target is never below -3%."
        )
    if gains:
        yield f"Against gamma=0, with lasting effects: {_mean(gains)}."
    for part in ABLATIONS:
        returns = [result["returns"] for result in results if part in result["returns"]]
        if returns:
            gains = [each["auto"] / each[part] - 1 for each in returns]
            yield f"Against no {part}: {_mean(gains)}."


def _mean(values):
    """With Student's 95% interval over worlds."""
    if len(values) == 1:
        return f"{values[0]:.1%} in one world"
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return f"{_interval(np.mean(values), low, high)} over {len(values)} worlds"


def _interval(value, low, high):
    return f"{value:.1%} ({low:.1%} to {high:.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="The first seed.")
    parser.add_argument("end", type=int, help="The seed after the last.")
    parser.add_argument("--events", type=int, default=200_000)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--rivals", nargs="+", default=RIVALS)
    parser.add_argument("--ablations", nargs="*", default=ABLATIONS, choices=ABLATIONS)
    parser.add_argument("--keep", type=Path, help="A folder of results. Those in it are not rerun.")
    options = parser.parse_args()
    logging.getLogger("longplay").setLevel(logging.ERROR)
    print(HEADER)
    results = []
    for seed in range(options.first, options.end):
        file = options.keep and options.keep / f"{seed}.json"
        if file and file.exists():
            results.append(json.loads(file.read_text()))
        else:
            results.append(
                measure(seed, options.events, options.episodes, options.rivals, options.ablations)
            )
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(results[-1]))
        print(table_row(results[-1]), flush=True)
    print("", *summary(results), sep="\n")


if __name__ == "__main__":
    main()
