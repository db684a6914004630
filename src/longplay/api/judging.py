"""Score and compare models."""

from collections.abc import Iterable, Mapping
from typing import Any

from longplay.api.outputs import check_folder, new_folder, side_tables
from longplay.api.using import load
from longplay.api.worlds import simulate
from longplay.datasets.candidates import read_candidates
from longplay.datasets.files.options import Reading
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source, located
from longplay.datasets.log import Log
from longplay.datasets.log_reader import read_log
from longplay.datasets.splits import given_split, split_log, split_ratings
from longplay.errors import LongplayError
from longplay.evaluation.comparison.contest import Plan
from longplay.evaluation.comparison.next_item import compare_policies
from longplay.evaluation.comparison.ratings import compare_predictors
from longplay.evaluation.fitted_models import Evaluation, evaluate_in_world, evaluate_on_log
from longplay.evaluation.metrics.names import (
    ESTIMATED,
    PER_STEP,
    WITHIN_SLATES,
    headline_metrics,
    parse_metrics,
)
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.results import Comparison
from longplay.evaluation.world_scores import any_world
from longplay.mdp.fit import FitOptions
from longplay.model.current import CURRENT
from longplay.model.loader import Model, models_of, task_recipes
from longplay.model.recommender import Recommender
from longplay.report.page import ShownComparison, write_report
from longplay.worlds.names import WorldLike, world_name

Names = str | Iterable[str]

ONLINE_EPISODES = 2000


def evaluate(
    file: PathLike | Model,
    log: Source | Log | None = None,
    *,
    world: WorldLike | None = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    stream: bool = False,
    against: PathLike | Model | None = None,
    candidates: Source | None = None,
    explore: float = 0.0,
    task: str | None = None,
    model: str | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Evaluation:
    """Score a model on the events of `log` that it does not hold, or in a `world`.

    With `against`, differences from that model get paired intervals. With `explore`, the off-policy
    estimates are for a policy that makes that share of its picks at random. With `candidates`, the
    model is judged as their re-ranker.
    """

    if (log is None) == (world is None):
        raise LongplayError("Give either --log or --world.")
    if not 0 <= explore <= 1:
        raise LongplayError("--explore must be from 0 to 1.")
    pair = [load(each, model=model, device=device) for each in (file, against) if each is not None]
    task = models_of(task).task if task else pair[0].card.task
    if any(each.card.task != task for each in pair):
        raise LongplayError(f"Every model here must be for the task {task}.")
    _check_options(task, world, stream, candidates)
    candidates = located(candidates, encoding=reading.get("encoding"))
    origin = pair[0].card.origin
    lists = None if candidates is None else read_candidates(candidates, origin.columns)
    names = (
        ["rmse", "mae"] if task == "ratings" else parse_metrics(metrics, online=world is not None)
    )
    if world is not None:
        policies = [each for each in pair if isinstance(each, Recommender)]
        return evaluate_in_world(
            policies, OnlineTest(any_world(world, device), episodes, seed), names, lists
        )
    events = read_log(log, like=origin, **reading)
    if metrics is None and task != "ratings":
        names += [*WITHIN_SLATES] * events.has("slate") + [*PER_STEP] * events.has("propensity")
    options = FitOptions.parse({"seed": seed, "device": device})
    return evaluate_on_log(pair, events, names, stream, explore, options, lists)


def compare(
    log: Source | Log,
    models: Names | None = None,
    *,
    task: str = "next-item",
    split: str = "time",
    valid: Source | Log | None = None,
    test: Source | Log | None = None,
    world: WorldLike | None = None,
    episodes: int = ONLINE_EPISODES,
    metrics: Names | None = None,
    stream: bool = False,
    candidates: Source | None = None,
    seeds: int = 1,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    out: PathLike | None = None,
    refit: bool = True,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Comparison:
    """Train models on one split, pick on validation, report on test, and save them in `out`.

    With `refit`, the pick is fitted again on the whole log: that file is `verdict.file`. For
    ratings both protocols are reported, and `stream` says which one `metrics` and the pick follow.
    With `candidates`, models are judged as their re-rankers, and against their scores if any.
    """

    if seeds < 1:
        raise LongplayError("--seeds must be at least 1.")
    _check_options(models_of(task).task, world, stream, candidates)
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget})
    names = [] if task == "ratings" else parse_metrics(metrics, online=world is not None)
    online = None if world is None else OnlineTest(any_world(world, device), episodes, seed)
    if out:
        # A twin is written again only if an estimate is asked for.
        twin = world if ESTIMATED.keys() & {name.partition("/")[0] for name in names} else None
        inputs = log, valid, test, candidates, twin, *side_tables(reading).values()
        check_folder(out, ["*.longplay", "report.html"], *inputs)
    candidates = located(candidates, encoding=reading.get("encoding"))
    whole = read_log(log, **reading)
    if valid is None and test is None:
        parts = (split_ratings if task == "ratings" else split_log)(whole, split, seed)
    else:
        alike = {name: value for name, value in reading.items() if name in Reading.model_fields}
        parts = given_split(
            whole, *(part if part is None else read_log(part, **alike) for part in (valid, test))
        )
        whole = parts.log.in_time_order()
    recipes, rules = task_recipes(task, models or models_of(task).field, settings)
    plan = Plan(
        whole, parts, recipes, rules, options, seeds, new_folder(out, "longplay-out"), refit
    )
    if task == "ratings":
        found = compare_predictors(plan, stream)
    else:
        names += list(ESTIMATED) * (metrics is None and online is None)
        slates = [*WITHIN_SLATES] * (metrics is None and whole.has("slate"))
        headline = names if metrics else headline_metrics(online is not None) + slates
        lists = None if candidates is None else read_candidates(candidates, whole.columns)
        if lists and CURRENT in recipes:
            raise LongplayError("With --candidates, the label `current` is their own ranker's.")
        found = compare_policies(plan, names + slates, headline, online, world_name(world), lists)
    result = ShownComparison(**dict(found) | {"report": str(plan.out / "report.html")})
    write_report(result, plan.out / "report.html")
    return result


def demo(out: PathLike | None = None, *, seed: int = 0, device: str = "auto") -> Comparison:
    """In `clickbait`, compare CQL with the same network trained to chase the next rating."""
    folder = new_folder(out, "longplay-demo")
    simulate("clickbait", "mixed", 250_000, out=folder / "clickbait.csv", seed=seed)
    return compare(
        folder / "clickbait.csv",
        ["cql", "rating-chaser=cql", "popular", "random"],
        # A session here can last 100 items, so CQL looks further ahead than by default.
        settings={
            "cql.gamma": 0.98,
            "cql.steps": 2400,
            "rating-chaser.gamma": 0,
            "rating-chaser.steps": 800,
        },
        world="clickbait",
        out=folder,
        refit=False,
        seed=seed,
        device=device,
    )


def _check_options(task: str, world: object, stream: bool, candidates: object) -> None:
    if task == "ratings" and candidates is not None:
        raise LongplayError("--candidates is for next-item models.")
    if task == "ratings" and world is not None:
        raise LongplayError("--world tests next-item models. Rating models are tested on a log.")
    if task != "ratings" and stream:
        raise LongplayError("--stream is for --task ratings.")
