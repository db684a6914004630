"""The work of one cell of a study. It runs in a worker, and gives back what is to be saved."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from longplay.datasets.splits import split_log, split_ratings
from longplay.errors import in_words
from longplay.evaluation.arena import Arena
from longplay.evaluation.comparison.contest import Plan
from longplay.evaluation.comparison.ratings import compare_predictors
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.metrics.names import ESTIMATED, PER_STEP, parse_metrics
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.results import Scores
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.loader import load_model, task_recipes
from longplay.model.recipes import Recipe
from longplay.model.recommender import Recommender
from longplay.storage.model_file import Arrays
from longplay.studies.digests import digest
from longplay.studies.grid import Source, Study, WorldSource
from longplay.studies.inputs import open_log, open_world
from longplay.studies.user_code import SharedFile
from longplay.twin.world import TwinWorld


@dataclass(frozen=True)
class Cell:
    """One model on one log. With no `label`: the log's own facts, or for ratings all the models."""

    study: Study
    source: Source
    settings: dict[str, Any]
    seed: int
    label: str | None
    #: That of the source's `Snapshot`.
    identity: Any
    #: `code_digests` as the study began.
    code: dict[str, str]

    @property
    def recipes(self) -> tuple[dict[str, Recipe], RuleSettings]:
        return task_recipes(self.study.task, self.study.models, self.settings)

    @property
    def fit_key(self) -> str:
        """Equal for cells that would fit the same weights, in this study or in another."""
        recipes, rules = self.recipes
        own = (
            [recipes[self.label]]
            if self.label
            else [*recipes.values()] * (self.study.task == "ratings")
        )
        models = [(recipe.name, recipe.config.model_dump()) for recipe in own]
        budget = self.study.budget if any(recipe.budgeted for recipe in own) else None
        names = [getattr(self.source, "world", None), *(recipe.name for recipe in own)]
        code = [self.code[name] for name in names if name in self.code]
        log = self.identity, self.study.split, rules.model_dump()
        return digest(*log, self.seed, models, budget, *code)

    @property
    def key(self) -> str:
        study = self.study
        return digest(
            self.fit_key,
            study.metrics,
            study.episodes,
            study.verdict,
            self.label or (study.task == "ratings" and study.models),
        )

    @property
    def log_cell(self) -> Cell:
        """The cell of this log's own facts, whose fit is the twin."""
        return replace(self, label=None)

    def saved_in(self, out: Path) -> Path:
        return out / "cells" / f"{self.key}.longplay"

    @property
    def fit_name(self) -> str:
        """Its file in the folder of fits."""
        return f"{digest(self.fit_key, version('longplay'))}.longplay"


@dataclass(frozen=True)
class CellTask:
    """A cell, with the files that it needs. A worker opens no folder of the parent's by itself."""

    cell: Cell
    device: str
    snapshot: SharedFile | None
    #: Earlier fits, by `fit_name`.
    fits: dict[str, SharedFile]


@dataclass
class CellResult:
    key: str
    record: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)
    #: The files of new fits, by `fit_name`.
    fits: dict[str, bytes] = field(default_factory=dict)
    error: str | None = None

    def keep_fit(self, cell: Cell, save: Callable[[Path], None]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            save(path := Path(folder, cell.fit_name))
            self.fits[cell.fit_name] = path.read_bytes()


Measured = tuple[dict[str, Any], dict[str, Draws]]


def run_cell(task: CellTask) -> CellResult:
    logging.getLogger("longplay").setLevel(logging.ERROR)
    cell, outcome = task.cell, CellResult(task.cell.key)
    work = _ratings if cell.study.task == "ratings" else _model if cell.label else _facts
    try:
        outcome.record, draws = work(task, outcome)
    except Exception as error:  # one cell's failure must not cost the others their results
        return replace(outcome, error=in_words(error))
    outcome.record["draws"] = {
        name: [float(d.value), list(map(float, d.bounds)), float(d.least_high), d.reason]
        for name, d in draws.items()
    }
    outcome.arrays = {name: d.replicates.astype(np.float32) for name, d in draws.items()}
    return outcome


def saved_draws(record: dict[str, Any], arrays: Arrays, prefix: str) -> dict[str, Draws]:
    return {
        name.removeprefix(prefix): Draws(
            value, arrays[name].astype(float), tuple(bounds), least, reason
        )
        for name, (value, bounds, least, reason) in record["draws"].items()
        if name.startswith(prefix)
    }


def metrics_of(study: Study, source: Source) -> list[str]:
    names = parse_metrics(study.metrics, online=isinstance(source, WorldSource))
    return names + list(ESTIMATED) * (study.verdict and study.metrics is None)


def _facts(task: CellTask, outcome: CellResult) -> Measured:
    cell, (arena, _) = task.cell, _arena(task, outcome)
    draws = {"logged": arena.judge.logged_return()}
    if arena.online and isinstance(cell.source, WorldSource):
        loggers = {"logger": cell.source.logger, "oracle": "oracle"}
        known = getattr(arena.online.world, "loggers", ())
        draws |= {
            role: arena.online.score_logger(name)["return"]
            for role, name in loggers.items()
            if name in known
        }
    bounded = {role: _bounded("return", each, arena) for role, each in draws.items()}
    return {"facts": arena.facts().model_dump(mode="json")}, bounded


def _model(task: CellTask, outcome: CellResult) -> Measured:
    cell, (arena, origin) = task.cell, _arena(task, outcome)
    recipe = cell.recipes[0][cell.label or ""]
    if earlier := task.fits.get(cell.fit_name):
        with earlier.local() as path:
            model = load_model(path, task.device, trusted=recipe.name)
    else:
        options = FitOptions(seed=cell.seed, budget=cell.study.budget, device=task.device)
        model = Recommender.fit(recipe, arena.dataset, origin, options)
        if recipe.budgeted:
            outcome.keep_fit(cell, model.save)
    assert isinstance(model, Recommender)
    scores: Scores = arena.score(model, metrics_of(cell.study, cell.source))
    record = {
        "seconds": model.card.fit.seconds,
        "long_term": scores.long_term,
        "unsupported": scores.unsupported,
    }
    parts = {"validation/": scores.validation, "test/": scores.test}
    return record, {
        prefix + name: _bounded(name, draws, arena)
        for prefix, part in parts.items()
        for name, draws in part.items()
    }


def _bounded(metric: str, draws: Draws, arena: Arena) -> Draws:
    """On a log of clicks, feedback for each pick is a rate, and a sum of it is never negative."""
    is_sum, feedback = metric in ("return", "mean_feedback"), arena.dataset.events.feedback
    if (is_sum or metric in PER_STEP) and ((feedback == 0) | (feedback == 1)).all():
        return replace(draws, bounds=(0, np.inf if is_sum else 1))
    return draws


def _ratings(task: CellTask, outcome: CellResult) -> Measured:
    cell, log = task.cell, open_log(task.cell.source, task.snapshot, task.device)
    (recipes, rules), study = cell.recipes, cell.study
    budget = study.budget and study.budget * 2 * len(recipes)
    options = FitOptions(seed=cell.seed, budget=budget, device=task.device)
    with tempfile.TemporaryDirectory() as out:
        plan = Plan(
            log,
            split_ratings(log, study.split, cell.seed),
            recipes,
            rules,
            options,
            1,
            Path(out),
            refit=False,
        )
        result = compare_predictors(plan, stream=False)
    result.verdict.file = result.verdict.command = None
    for model in result.models.values():
        model.file = None
    return {"comparison": result.model_dump(mode="json")}, {}


_latest: dict[tuple[str, str], tuple[Arena, Origin]] = {}  # a worker's cells come log by log


def _arena(task: CellTask, outcome: CellResult) -> tuple[Arena, Origin]:
    cell, device = task.cell.log_cell, task.device
    if (key := (cell.key, device)) not in _latest:
        _latest.clear()
        study, source = cell.study, cell.source
        split = split_log(open_log(source, task.snapshot, device), study.split, cell.seed)
        online = (
            OnlineTest(open_world(source, task.snapshot, device), study.episodes, cell.seed)
            if isinstance(source, WorldSource)
            else None
        )
        arena = Arena(Dataset.of(split, cell.recipes[1]), cell.seed, online)
        if study.verdict or ESTIMATED.keys() & (study.metrics or []):
            if earlier := task.fits.get(cell.fit_name):
                with earlier.local() as path:
                    arena.twin = TwinWorld.load(path, device).twin
            else:
                arena.fit_twin(FitOptions(seed=cell.seed, device=device))
                if arena.twin:
                    outcome.keep_fit(cell, arena.twin_world().save)
        _latest[key] = arena, Origin.of(split)
    return _latest[key]
