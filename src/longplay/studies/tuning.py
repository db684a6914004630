"""Search a model's settings with Optuna, on validation events only."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel

from longplay.datasets.splits import Split
from longplay.errors import LongplayError, need_extra
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.metrics.names import lower_is_better
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.recipes import Recipe
from longplay.studies.executor import run_tasks, workers
from longplay.tasks import Task

_FIT_SHARE = 0.12  # of the budget, for one trial's full fit
_RUNGS = (1 / 3, 1.0)  # of that: a trial is first run short, and pruned there if it trails
_CHECK_SHARE = 0.35  # of the budget, for fitting the winner and the defaults once more
_MOST_TRIALS = 200


class Tuning(BaseModel):
    model: str
    metric: str
    trials: int
    pruned: int
    #: The settings that differ from the defaults. Empty if none was shown to be better.
    settings: dict[str, Any]
    default: Estimate
    best: Estimate
    file: str | None = None


#: A trial's number, its recipe and how to fit it.
Attempt = tuple[int, Recipe, FitOptions]


def search(
    task: Task,
    recipe: Recipe,
    fixed: set[str],
    split: Split,
    rules: RuleSettings,
    metric: str | None,
    options: FitOptions,
    ray: str | None,
) -> tuple[Recipe, Tuning]:
    """The best recipe within `options.budget`. The defaults stay unless a paired interval beats them."""
    optuna, budget = need_extra("optuna", "tune"), options.budget or 0
    deadline = time.perf_counter() + budget * (1 - _CHECK_SHARE)
    space = {
        name: values for name, values in type(recipe.config).search.items() if name not in fixed
    }
    if not space:
        raise LongplayError(f"{recipe.name} has no setting left to tune.")
    preparing = options.model_copy(update={"budget": budget / 4})
    objective, measure = task.scoring.objective(recipe, split, rules, metric, preparing)
    sign = -1 if lower_is_better(objective) else 1
    optuna.logging.set_verbosity(logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=options.seed, n_startup_trials=4)
    pruner = optuna.pruners.MedianPruner(2)
    study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
    score = partial(
        run_tasks, partial(_score, measure), ray=ray, names=[recipe.name], device=options.device
    )
    finished = {}
    wave = 0.0
    while not study.trials or (
        time.perf_counter() + wave < deadline and len(study.trials) < _MOST_TRIALS
    ):
        began = time.perf_counter()
        trials = {trial.number: trial for trial in (study.ask() for _ in range(workers(ray)))}
        for rung, share in enumerate(_RUNGS if recipe.budgeted else _RUNGS[-1:]):
            short = options.model_copy(update={"budget": budget * _FIT_SHARE * share})
            attempts = [
                (number, _varied(recipe, _suggest(trial, space) if number else {}), short)
                for number, trial in trials.items()
            ]
            for number, draws in score(attempts):
                if draws.reason and not number:
                    raise LongplayError(f"{objective} cannot be measured here. {draws.reason}")
                if not draws.reason:
                    trials[number].report(sign * draws.value, rung)
                if draws.reason or (share < 1 and number and trials[number].should_prune()):
                    study.tell(trials.pop(number), state=optuna.trial.TrialState.PRUNED)
                elif share == 1:
                    finished[number] = draws
                    study.tell(trials[number], sign * draws.value)
        wave = time.perf_counter() - began
    best = study.best_trial

    def wins(scores: dict[int, Draws]) -> bool:
        gain = (scores[best.number] - scores[0]).estimate()
        return min(sign * (gain.low or 0), sign * (gain.high or 0)) > 0

    settings = best.params if wins(finished) else {}
    if settings and recipe.budgeted:  # a short fit may have won by luck, or only by being quick
        changes = {"budget": budget * _CHECK_SHARE, "seed": (options.seed + 1) % 2**32}
        longer = options.model_copy(update=changes)
        again = [(0, recipe, longer), (best.number, _varied(recipe, settings), longer)]
        settings = settings if wins(dict(score(again))) else {}
    return _varied(recipe, settings), Tuning(
        model=recipe.name,
        metric=objective,
        trials=len(study.trials),
        pruned=len(study.trials) - len(finished),
        settings=settings,
        default=finished[0].estimate(),
        best=finished[best.number].estimate(),
    )


def _suggest(trial: Any, space: dict[str, Any]) -> dict[str, Any]:
    for name, values in space.items():
        if isinstance(values, list):
            trial.suggest_categorical(name, values)
        else:
            suggest = trial.suggest_int if isinstance(values[0], int) else trial.suggest_float
            suggest(name, *values, log=True)
    return trial.params


def _varied(recipe: Recipe, changes: dict[str, Any]) -> Recipe:
    return replace(recipe, config=recipe.config.parse(recipe.config.model_dump() | changes))


def _score(measure: Callable[[Recipe, FitOptions], Draws], attempt: Attempt) -> tuple[int, Draws]:
    number, recipe, options = attempt
    try:
        return number, measure(recipe, options)
    except LongplayError as error:
        return number, Draws(reason=str(error))
