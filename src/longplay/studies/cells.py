"""The work of one cell of a study. It runs in a worker, and gives back what is to be saved."""

import logging
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from longplay.errors import in_words, logger
from longplay.evaluation.comparison.trials import Trials
from longplay.evaluation.estimators.names import ESTIMATORS, default_estimators, estimators_of
from longplay.evaluation.evaluator import Evaluator
from longplay.evaluation.metrics.intervals import Draws
from longplay.evaluation.metrics.names import parse_metrics
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.options import ScoringOptions
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Origin
from longplay.model.recipes import Recipe
from longplay.model.recommender import Recommender
from longplay.storage.model_file import Arrays
from longplay.studies.digests import digest, keyed_settings
from longplay.studies.grid import Source, Study, WorldSource
from longplay.studies.inputs import open_log, open_world
from longplay.studies.user_code import SharedFile
from longplay.tasks import Task, find_task, load
from longplay.twin.world import TwinWorld


@dataclass(frozen=True)
class Cell:
    """One model on one log. With no `label`: the log's own facts."""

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
    def task(self) -> Task:
        return find_task(self.study.task)

    @property
    def recipes(self) -> tuple[dict[str, Recipe], RuleSettings]:
        return self.task.recipes(self.study.models, self.settings)

    @property
    def fits(self) -> list[str]:
        """The labels of the models that it fits."""
        return [self.label] if self.label else []

    @property
    def subject(self) -> Any:
        """What tells its key from those of other cells with the same fits."""
        return self.label or False

    @property
    def fit_key(self) -> str:
        """Equal for cells that would fit the same weights, in this study or in another."""
        recipes, rules = self.recipes
        own = [recipes[label] for label in self.fits]
        models = [(recipe.name, keyed_settings(recipe.config)) for recipe in own]
        budget = self.study.budget if any(recipe.budgeted for recipe in own) else None
        names = [getattr(self.source, "world", None), *(recipe.name for recipe in own)]
        code = [self.code[name] for name in names if name in self.code]
        log = self.identity, self.study.split, rules.model_dump()
        return digest(*log, self.seed, models, budget, *code)

    @property
    def key(self) -> str:
        study = self.study
        return digest(self.fit_key, study.metrics, study.episodes, study.verdict, self.subject)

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

    def model_cells(self) -> list[Cell]:
        return [replace(self, label=label) for label in self.recipes[0]]

    def measure(self, work: CellWork, outcome: CellResult) -> Measured:
        return (_model if self.label else _facts)(work, outcome)


class ComparisonCell(Cell):
    """A whole comparison of the models on one log."""

    @property
    def fits(self) -> list[str]:
        return [*self.recipes[0]]

    @property
    def subject(self) -> Any:
        return self.study.models

    def model_cells(self) -> list[Cell]:
        return []

    def measure(self, work: CellWork, outcome: CellResult) -> Measured:
        log, study = open_log(self.source, work.snapshot, work.device), self.study
        (recipes, rules), split = self.recipes, self.task.split(log, study.split, self.seed)
        budget = study.budget and study.budget * 2 * len(recipes)  # each is fitted twice
        options = FitOptions(seed=self.seed, budget=budget, device=work.device)
        with tempfile.TemporaryDirectory() as out:
            trials = Trials(log, split, recipes, rules, options, Path(out))
            result = self.task.scoring.compare(trials, ScoringOptions())
        result.verdict.file = result.verdict.command = None
        for model in result.models.values():
            model.file = None
        return {"comparison": result.model_dump(mode="json")}, {}


@dataclass(frozen=True)
class CellWork:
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


def run_cell(work: CellWork) -> CellResult:
    logger.setLevel(logging.ERROR)
    cell, outcome = work.cell, CellResult(work.cell.key)
    try:
        outcome.record, draws = cell.measure(work, outcome)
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
    return names + default_estimators() * (study.verdict and study.metrics is None)


def _facts(work: CellWork, outcome: CellResult) -> Measured:
    cell, (evaluator, _) = work.cell, _evaluator(work, outcome)
    draws = {"logged": evaluator.logged_returns[0]}
    if evaluator.online and isinstance(cell.source, WorldSource):
        loggers = {"logger": cell.source.logger, "oracle": "oracle"}
        known = getattr(evaluator.online.world, "loggers", ())
        draws |= {
            role: evaluator.online.score_logger(name)["return"]
            for role, name in loggers.items()
            if name in known
        }
    bounded = {role: _bounded("return", each, evaluator) for role, each in draws.items()}
    return {"facts": evaluator.facts().model_dump(mode="json")}, bounded


def _model(work: CellWork, outcome: CellResult) -> Measured:
    cell, (evaluator, origin) = work.cell, _evaluator(work, outcome)
    recipe = cell.recipes[0][cell.label or ""]
    if earlier := work.fits.get(cell.fit_name):
        with earlier.local() as path:
            model = load(path, model=recipe.name, device=work.device)
    else:
        options = FitOptions(seed=cell.seed, budget=cell.study.budget, device=work.device)
        model = Recommender.fit(recipe, evaluator.dataset, origin, options)
        if recipe.budgeted:
            outcome.keep_fit(cell, model.save)
    assert isinstance(model, Recommender)
    scores = evaluator.score(model, metrics_of(cell.study, cell.source))
    record = {
        "seconds": model.card.fit.seconds,
        "long_term": scores.long_term,
        "unsupported": scores.unsupported,
    }
    parts = {"validation/": scores.validation, "test/": scores.test}
    return record, {
        prefix + name: _bounded(name, draws, evaluator)
        for prefix, part in parts.items()
        for name, draws in part.items()
    }


def _bounded(metric: str, draws: Draws, evaluator: Evaluator) -> Draws:
    """On a log of clicks, feedback for each pick is a rate, and a sum of it is never negative."""
    is_sum, feedback = metric in ("return", "mean_feedback"), evaluator.dataset.events.feedback
    if (is_sum or metric in estimators_of("step")) and ((feedback == 0) | (feedback == 1)).all():
        return replace(draws, bounds=(0, np.inf if is_sum else 1))
    return draws


_latest: dict[tuple[str, str], tuple[Evaluator, Origin]] = {}  # a worker's cells come log by log


def _evaluator(work: CellWork, outcome: CellResult) -> tuple[Evaluator, Origin]:
    cell, device = work.cell.log_cell, work.device
    if (key := (cell.key, device)) not in _latest:
        _latest.clear()
        study, source = cell.study, cell.source
        split = cell.task.split(open_log(source, work.snapshot, device), study.split, cell.seed)
        online = None
        if isinstance(source, WorldSource):
            world = open_world(source, work.snapshot, device)
            online = OnlineTest(world, study.episodes, cell.seed)
        evaluator = Evaluator(Dataset.of(split, cell.recipes[1]), cell.seed, online)
        judges = study.verdict and evaluator.domain.rules.recommended
        if judges or ESTIMATORS.keys() & (study.metrics or []):
            if earlier := work.fits.get(cell.fit_name):
                with earlier.local() as path:
                    evaluator.twin = TwinWorld.load(path, device).twin
            else:
                evaluator.fit_twin(FitOptions(seed=cell.seed, device=device))
                if evaluator.twin:
                    outcome.keep_fit(cell, evaluator.twin_world().save)
        _latest[key] = evaluator, Origin.of(split)
    return _latest[key]
