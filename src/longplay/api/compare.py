"""Train several models, score them and pick one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from longplay.api.evaluate import ONLINE_EPISODES, Names, scoring_options
from longplay.api.outputs import check_folder, new_folder, side_tables
from longplay.api.recommend import given_rules
from longplay.datasets.files.options import Reading
from longplay.datasets.files.output import PathLike
from longplay.datasets.files.sources import Source, located
from longplay.datasets.log_reader import LogLike, read_log
from longplay.datasets.splits import given_split
from longplay.errors import LongplayError
from longplay.evaluation.comparison.trials import Trials
from longplay.evaluation.estimators.names import ESTIMATORS
from longplay.evaluation.results import Comparison
from longplay.mdp.fit import FitOptions
from longplay.report.page import ShownComparison, write_report
from longplay.tasks import find_task
from longplay.worlds.names import WorldLike


def compare(
    log: LogLike,
    models: Names | None = None,
    *,
    task: str = "next-item",
    split: str = "time",
    valid: LogLike | None = None,
    test: LogLike | None = None,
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
    Rules on lists, such as `where`, hold for every model as it is scored. They are not saved.
    """

    if seeds < 1:
        raise LongplayError("--seeds must be at least 1.")
    kind = find_task(task)
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget})
    lists = located(candidates, encoding=reading.get("encoding"))
    asked = scoring_options(kind, metrics, world, episodes, stream, lists, options)
    asked = replace(asked, list_rules=given_rules(reading))
    kind.accept(rules=asked.list_rules or None)
    if out:
        # A twin is written again only if an estimate is asked for.
        twin = world if ESTIMATORS.keys() & (asked.metrics or []) else None
        inputs = log, valid, test, candidates, twin, *side_tables(reading).values()
        check_folder(out, ["*.longplay", "report.html"], *inputs)
    whole = read_log(log, **reading)
    if valid is None and test is None:
        parts = kind.split(whole, split, seed)
    else:
        alike = {name: value for name, value in reading.items() if name in Reading.model_fields}
        held_out = (part if part is None else read_log(part, **alike) for part in (valid, test))
        parts = given_split(whole, *held_out)
        whole = parts.log.in_time_order()
    recipes, rules = kind.recipes(models or kind.models.field, settings)
    out = new_folder(out, "longplay-out")
    trials = Trials(whole, parts, recipes, rules, options, out, seeds, kind.fit if refit else None)
    result = ShownComparison(**dict(kind.scoring.compare(trials, asked)))
    result.report = str(out / "report.html")
    write_report(result, result.report)
    return result
