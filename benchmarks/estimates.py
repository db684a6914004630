"""The estimators against the truth, and FQE beside d3rlpy's. `longplay study verdict` has the rest."""

import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

import longplay
from benchmarks.fitting import Bench, WorldBench
from benchmarks.harness import Row, at_most, run_peer, timed
from benchmarks.windows import WINDOW, transitions, windows
from longplay.evaluation.evaluator import Evaluator
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.world_scores import score_in_world
from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.trajectories import Trajectories
from longplay.model.event_merge import join_log
from longplay.worlds.population import WorldConfig
from longplay.worlds.simulated import SimulatedWorld

LOGS = 200
TOP_RATING = 5


class Counterfactual(SimulatedWorld):
    """Logs, in the propensity's place, the share of the top rating that one fixed item would get."""

    item = 0

    def pick(self, visits, rows, logger):
        copy = type(visits)(*(part[rows] for part in visits))
        copy.key[:] += 1
        rating = self.step(copy, np.arange(len(rows)), np.full(len(rows), self.item)).feedback
        return super().pick(visits, rows, logger)[0], rating / TOP_RATING


def with_repeats(model):
    rules = model.card.rules.model_copy(update={"repeats": "allowed"})
    return replace(model, card=model.card.model_copy(update={"rules": rules}))


def interval_coverage():
    """A world of 100 items, so that 200 logs of 5,000 events match as often as 50,000 of 1,000."""
    config = WorldConfig(items=100, population=11)
    world, other = SimulatedWorld(config), Counterfactual(config)
    for logger in ("random", "mixed", "expert"):
        first = longplay.simulate(world, logger, 20_000)
        evaluator = Evaluator(Bench(first, "time").dataset, 0)
        evaluator.fit_twin(FitOptions())
        model = Bench(first, "time").fit("popular")
        other.item = int(model.recommend("new", k=1)["item"][0])
        model = with_repeats(model)
        found = {"snips": [], "dr": []}
        for seed in range(1, LOGS + 1):
            log = longplay.read_log(longplay.simulate(world, logger, 5000, seed=seed)).events
            truth = (
                longplay.simulate(other, logger, 5000, seed=seed)["propensity"].mean() * TOP_RATING
            )
            events = join_log(model.events, log, shared=False)
            known = model.domain.known(model.user_ids.indices(events.users.ids))
            held = HeldOut(
                Trajectories.of(events, model.card.rules, known, np.ones(5000, bool)),
                np.arange(5000),
            )
            judged = Evaluator(
                evaluator.dataset, seed, twin=evaluator.twin, new_events=held
            ).off_policy(model, [*found])
            for name, results in found.items():
                if (estimate := judged.test[name].estimate()).value is not None:
                    results.append(estimate.low <= truth <= estimate.high)
        for name, results in found.items():
            # A withheld interval is neither a hit nor a miss, so the two shares are told apart.
            what = f"{name}, {logger} logger"
            yield Row(
                f"{what}: share of logs with an interval", len(results) / LOGS, 0.9, "limit", 1
            )
            if results:
                held = f"{what}: share of those {len(results)} intervals that hold the truth"
                yield Row(held, float(np.mean(results)), 0.9, "limit", 1)


class TheirClone:
    """d3rlpy's trained window network as a policy, so that its true return can be measured."""

    def __init__(self, weights, feedback):
        self.weights, self.feedback = weights, feedback

    def start(self, histories):
        return windows(histories, self.feedback, histories.offsets[1:], np.arange(len(histories)))

    def observe(self, state, items, feedback):
        newest = items + 1, self.feedback.reward(feedback)
        return np.column_stack([state[:, 1:WINDOW], newest[0], state[:, WINDOW + 1 :], newest[1]])

    def scores(self, state):
        items = self.weights["_encoder.items.weight"][state[:, :WINDOW].astype(int)]
        x = np.hstack([items.reshape(len(state), -1), state[:, WINDOW:]]).astype(np.float32)
        for layer in ("_encoder.mlp.0", "_encoder.mlp.2", "_fc"):
            out = x @ self.weights[f"{layer}.weight"].T + self.weights[f"{layer}.bias"]
            x = out.clip(0)
        return out


def fqe_speed():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "world.toml").write_text('base = "steady"\npopulation = 11\n')
        world = longplay.open_world(Path(folder, "world.toml"))
    data = Bench(longplay.simulate(world, "mixed", 200_000), "time")
    inputs, histories = transitions(data.dataset), data.dataset.training().histories
    inputs |= {"rewards": histories.feedback, "first_states": inputs["states"][histories.starts]}
    job = {
        "model": "bc",
        "n_items": 1000,
        "device": "cpu:0",
        "checkpoints": [10],
        "fqe_checkpoints": [15, 30, 45, 60],
    }
    result, weights = run_peer("d3rlpy", job, **inputs)
    model = with_repeats(data.fit("popular"))  # as d3rlpy would serve it
    model = replace(model, policy=TheirClone(weights, model.card.rules.feedback))
    truth = score_in_world(model, OnlineTest(world, 3000))["return"].value
    evaluator = Evaluator(data.dataset, 0)
    evaluator.fit_twin(FitOptions())
    seconds, judged = timed(evaluator.off_policy, model, ["fqe"])
    error, needed = min((abs(value - truth), spent) for spent, value in result["fqe"])
    yield at_most(
        f"fqe: error in a return of {truth:.0f}",
        abs(judged.test["fqe"].value - truth),
        error,
        "d3rlpy's least",
        1,
    )
    yield at_most(
        "fqe: seconds for a policy, given the twin", seconds, needed, "d3rlpy, to that error", 10
    )
    yield at_most(
        "fqe: seconds, with fitting the twin",
        seconds + evaluator.twin.seconds,
        needed,
        "d3rlpy, to that error",
        10,
    )


def verdict_cost():
    spent = []

    def clocked(method):
        def call(*args):
            seconds, result = timed(method, *args)
            spent.append(seconds)
            return result

        return call

    log = longplay.read_log(longplay.simulate("clickbait:12", events=200_000).drop("propensity"))
    with (
        tempfile.TemporaryDirectory() as out,
        patch.object(Evaluator, "fit_twin", clocked(Evaluator.fit_twin)),
        patch.object(Evaluator, "facts", clocked(Evaluator.facts)),
        patch.object(Evaluator, "off_policy", clocked(Evaluator.off_policy)),
    ):
        whole, _ = timed(longplay.compare, log, out=out)
    yield at_most("compare: seconds for the verdict", sum(spent), whole - sum(spent), "the rest", 2)


def tuning_in_clickbait():
    world = WorldBench("clickbait:12")
    with tempfile.TemporaryDirectory() as folder:
        found = longplay.tune(world.log, "cql", budget=200, out=f"{folder}/tuned")
        tuned = world.returns(longplay.load(found.file))
    untuned = longplay.train(world.log, "cql", budget=60)
    what = f"cql in clickbait: return after {found.trials} trials, choosing {found.settings}"
    yield Row(what, tuned, world.returns(untuned), "untuned, as long", 1)


BENCHMARKS = [interval_coverage, fqe_speed, verdict_cost, tuning_in_clickbait]
