"""Search a model's settings."""

from collections.abc import Mapping
from typing import Any

from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.files.sources import Source
from longplay.datasets.log import Log
from longplay.datasets.log_reader import read_log
from longplay.datasets.splits import split_log, split_ratings
from longplay.errors import LongplayError
from longplay.evaluation.metrics.names import parse_metrics
from longplay.mdp.fit import FitOptions
from longplay.model.loader import fit_whole, models_of, task_recipes
from longplay.studies.tuning import Tuning, search

_FINAL_SHARE = 0.3  # of a tuning budget, kept for fitting the winner


def tune(
    log: Source | Log,
    model: str | None = None,
    *,
    budget: float,
    out: PathLike,
    metric: str | None = None,
    task: str = "next-item",
    split: str = "time",
    settings: Mapping[str, Any] | None = None,
    ray: str | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Tuning:
    """Search the settings that `settings` leaves open, then fit the best on the whole log."""
    recipes, rules = task_recipes(task, [model or models_of(task).field[0]], settings)
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget})
    if task == "ratings" and (metric := metric or "rmse") not in ("rmse", "mae"):
        raise LongplayError("Rating models are tuned by rmse or mae.")
    if task != "ratings" and metric:
        metric = parse_metrics([metric], online=False)[0]
    check_target(out, log, *reading.values())
    whole = read_log(log, **reading)
    fixed = {key.rpartition(".")[2] for key in settings or {}}
    parts = (split_ratings if task == "ratings" else split_log)(whole, split, seed)
    searching, final = (
        options.model_copy(update={"budget": budget * share})
        for share in (1 - _FINAL_SHARE, _FINAL_SHARE)
    )
    best, result = search(next(iter(recipes.values())), fixed, parts, rules, metric, searching, ray)
    fit_whole(task, best, whole, rules, final).save(out)
    result.file = str(out)
    return result
