"""Search a model's settings."""

from collections.abc import Mapping
from typing import Any

from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.log_reader import LogLike, read_log
from longplay.mdp.fit import FitOptions
from longplay.studies.tuning import Tuning, search
from longplay.tasks import find_task

_FINAL_SHARE = 0.3  # of a tuning budget, kept for fitting the winner


def tune(
    log: LogLike,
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
    kind = find_task(task)
    recipes, rules = kind.recipes([model or kind.models.field[0]], settings)
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget})
    check_target(out, log, *reading.values())
    whole = read_log(log, **reading)
    fixed = {key.rpartition(".")[2] for key in settings or {}}
    parts = kind.split(whole, split, seed)
    searching, final = (
        options.model_copy(update={"budget": budget * share})
        for share in (1 - _FINAL_SHARE, _FINAL_SHARE)
    )
    recipe = next(iter(recipes.values()))
    best, result = search(kind, recipe, fixed, parts, rules, metric, searching, ray)
    kind.fit(best, whole, rules, final).save(out)
    result.file = str(out)
    return result
