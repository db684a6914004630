"""Fit a model, and list those there are."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from longplay.errors import LongplayError
from longplay.mdp.fitting import FitOptions
from longplay.model.loading import TASKS, Model, fit_whole, models_of, task_recipes
from longplay.model.recipes import config_class
from longplay.tables.files import Source
from longplay.tables.log import Log
from longplay.tables.opening import read_log
from longplay.tables.writing import PathLike, check_target

logger = logging.getLogger("longplay")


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
    whole, progress = read_log(log, **reading), Path(f"{out}.checkpoint").expanduser()
    checkpoint = (
        (progress, _identity(whole, name, recipe.config, rules, seed))
        if out and recipe.budgeted
        else None
    )
    options = options.model_copy(update={"interruptible": True, "checkpoint": checkpoint})
    fitted = fit_whole(task, recipe, whole, rules, options)
    if out:
        fitted.save(out)
    if fitted.card.fit.interrupted:
        logger.warning(
            "Interrupted: this is the best model so far."
            + " The same command resumes it." * bool(out)
        )
    elif checkpoint:
        progress.unlink(missing_ok=True)
    return fitted


def _identity(log: Log, *choices: object) -> str:
    tables = [log.events, log.tags, log.catalogue.features if log.catalogue else None]
    return repr(
        (
            choices,
            [table.with_row_index().hash_rows().sum() for table in tables if table is not None],
        )
    )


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
