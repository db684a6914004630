"""Fit a model, and list those there are."""

from collections.abc import Mapping
from typing import Any

from longplay.errors import LongplayError
from longplay.mdp.fitting import FitOptions
from longplay.model.loading import TASKS, Model, fit_whole, models_of, task_recipes
from longplay.model.recipes import config_class
from longplay.tables.files import Source
from longplay.tables.log import Log
from longplay.tables.opening import read_log
from longplay.tables.writing import PathLike, check_target


def train(
    log: Source | Log,
    model: str | None = None,
    *,
    task: str = "next-item",
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    budget: float | None = None,
    seed: int = 0,
    device: str = "auto",
    **reading: Any,
) -> Model:
    """Fit one model on the whole log, and save it if there is an `out`."""
    name = model or models_of(task).field[0]
    recipes, rules = task_recipes(task, [name], settings)
    if len(recipes) > 1:
        raise LongplayError("`train` fits one model. Use `compare` for several.")
    (recipe,) = recipes.values()
    options = FitOptions.parse({"seed": seed, "device": device, "budget": budget, "label": name})
    if out:
        check_target(out, log, *reading.values())
    fitted = fit_whole(task, recipe, read_log(log, **reading), rules, options)
    if out:
        fitted.save(out)
    return fitted


def models(task: str | None = None) -> list[dict[str, Any]]:
    """Each model's name, task, what it is, and its settings with their defaults."""
    return [
        {
            "name": name,
            "task": table.task,
            "about": table.find(name).__doc__.splitlines()[0],
            "settings": config_class(table.find(name))().model_dump(),
        }
        for table in ([models_of(task)] if task else TASKS.values())
        for name in table.classes
    ]
