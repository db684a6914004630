"""Train several models, score them and pick one."""

from collections.abc import Mapping
from typing import Any

from longplay.api.evaluate import ONLINE_EPISODES, Names, check_options
from longplay.api.outputs import check_folder, new_folder, side_tables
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
from longplay.evaluation.metrics.names import (
    ESTIMATED,
    WITHIN_SLATES,
    headline_metrics,
    parse_metrics,
)
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.results import Comparison
from longplay.evaluation.world_scores import any_world
from longplay.mdp.fit import FitOptions
from longplay.model.current import CURRENT
from longplay.model.loader import models_of, task_recipes
from longplay.report.page import ShownComparison, write_report
from longplay.worlds.names import WorldLike, world_name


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
    check_options(models_of(task).task, world, stream, candidates)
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
