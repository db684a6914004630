"""Studies, tuning, and the checker."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from longplay.api.outputs import new_folder
from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.files.sources import Source
from longplay.datasets.log import Log
from longplay.datasets.log_reader import read_log
from longplay.datasets.splits import split_log, split_ratings
from longplay.errors import LongplayError
from longplay.evaluation.metrics.names import parse_metrics
from longplay.evaluation.world_scores import any_world
from longplay.learning.hardware import pick_device
from longplay.mdp.fit import FitOptions
from longplay.model.loader import fit_whole, models_of, task_recipes
from longplay.registry import users_class
from longplay.report.page import write_study_report
from longplay.studies.grid import read_study
from longplay.studies.study import StudyResult, run_study
from longplay.studies.tuning import Tuning, search
from longplay.testing import problems_of

open_world = any_world

_FINAL_SHARE = 0.3  # of a tuning budget, kept for fitting the winner


def study(
    study: PathLike,
    *,
    out: PathLike | None = None,
    quick: bool = False,
    data: PathLike | None = None,
    cache: PathLike | None = None,
    ray: str | None = None,
    device: str = "auto",
) -> StudyResult:
    """Run a built-in study, or a TOML file's. Run it again with the same `out` to resume it."""
    if not (ray and device == "cuda"):  # then only the cluster needs a GPU
        pick_device(device)
    grid = read_study(str(study), quick, None if data is None else str(data))
    folder = new_folder(out or Path("longplay-out", Path(study).stem), "")
    fits = Path(cache or folder / "fits").expanduser().resolve()
    result = run_study(grid, folder, fits, ray, device)
    result.report = str(folder / "report.html")
    write_study_report(result, folder)
    return result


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


def check(name: Any) -> list[str]:
    """What a policy or a world, given as `module:Class` or as the class, breaks of its protocol."""

    return problems_of(users_class(name) if isinstance(name, str) else name)
