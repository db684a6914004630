"""The work of one cell of a study. It runs in a worker, and gives back what is to be saved."""

import logging
import tempfile
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from longplay.errors import in_words
from longplay.estimators.twin_world import TwinWorld
from longplay.mdp.dataset import Dataset
from longplay.mdp.fitting import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.metrics.intervals import Draws
from longplay.metrics.names import ESTIMATED, parse_metrics
from longplay.model.card import Origin
from longplay.model.loading import load_model, task_recipes
from longplay.model.recipes import Recipe
from longplay.model.recommender import Recommender
from longplay.storage import Arrays
from longplay.studies import preparations
from longplay.studies.arena import Arena
from longplay.studies.contest import Plan
from longplay.studies.digests import digest, source_identity
from longplay.studies.grid import Source, Study, WorldSource
from longplay.studies.playing import any_world
from longplay.studies.rating_comparison import compare_predictors
from longplay.studies.results import Scores
from longplay.tables.log import Log, k_core
from longplay.tables.opening import read_log
from longplay.tables.splits import split_log, split_ratings
from longplay.worlds.logs import simulate_log
from longplay.worlds.online import OnlineTest


@dataclass(frozen=True)
class Cell:
    """One model on one log. With no `label`: the log's own facts, or for ratings all the models."""

    study: Study
    source: Source
    settings: dict[str, Any]
    seed: int
    label: str | None
    cache: Path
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
        log = source_identity(self.source), self.study.split, rules.model_dump()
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


def run_cell(cell: Cell) -> tuple[str, dict[str, Any], Arrays]:
    logging.getLogger("longplay").setLevel(logging.ERROR)
    work = _ratings if cell.study.task == "ratings" else _model if cell.label else _facts
    try:
        record, draws = work(cell)
    except Exception as error:  # one cell's failure must not cost the others their results
        return cell.key, {"error": in_words(error)}, {}
    record["draws"] = {
        name: [float(d.value), list(map(float, d.bounds)), float(d.least_high), d.reason]
        for name, d in draws.items()
    }
    return cell.key, record, {name: d.replicates.astype(np.float32) for name, d in draws.items()}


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


def _facts(cell: Cell) -> tuple[dict[str, Any], dict[str, Draws]]:
    arena, _ = _arena(cell)
    draws = {"logged": arena.judge.logged_return()}
    if arena.online and isinstance(cell.source, WorldSource):
        loggers = {"logger": cell.source.logger, "oracle": "oracle"}
        known = getattr(arena.online.world, "loggers", ())
        draws |= {
            role: arena.online.score_logger(name)["return"]
            for role, name in loggers.items()
            if name in known
        }
    return {"facts": arena.facts().model_dump(mode="json")}, draws


def _model(cell: Cell) -> tuple[dict[str, Any], dict[str, Draws]]:
    (arena, origin), recipe = _arena(cell), cell.recipes[0][cell.label or ""]
    path = _cached(cell)
    if path.exists():
        model = load_model(path, trusted=recipe.name)
    else:
        model = Recommender.fit(
            recipe, arena.dataset, origin, FitOptions(seed=cell.seed, budget=cell.study.budget)
        )
        if recipe.budgeted:
            model.save(path)
    assert isinstance(model, Recommender)
    scores: Scores = arena.score(model, metrics_of(cell.study, cell.source))
    record = {
        "seconds": model.card.fit.seconds,
        "long_term": scores.long_term,
        "unsupported": scores.unsupported,
    }
    parts = {"validation/": scores.validation, "test/": scores.test}
    return record, {
        prefix + name: draws for prefix, part in parts.items() for name, draws in part.items()
    }


def _ratings(cell: Cell) -> tuple[dict[str, Any], dict[str, Draws]]:
    log, (recipes, rules), study = _log(cell.source), cell.recipes, cell.study
    options = FitOptions(seed=cell.seed, budget=study.budget and study.budget * 2 * len(recipes))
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


_latest: dict[str, tuple[Arena, Origin]] = {}  # a worker's cells come log by log


def _arena(cell: Cell) -> tuple[Arena, Origin]:
    shared = replace(cell, label=None)
    if shared.key not in _latest:
        study = cell.study
        source = cell.source
        split = split_log(_log(cell.source), cell.study.split, cell.seed)
        online = (
            OnlineTest(any_world(source.place), study.episodes, cell.seed)
            if isinstance(source, WorldSource)
            else None
        )
        arena = Arena(Dataset.of(split, cell.recipes[1]), cell.seed, online)
        if study.verdict or ESTIMATED.keys() & (study.metrics or []):
            if (path := _cached(shared)).exists():
                arena.twin = TwinWorld.load(path).twin
            else:
                arena.fit_twin(FitOptions(seed=cell.seed))
                if arena.twin:
                    arena.twin_world().save(path)
        _latest.clear()
        _latest[shared.key] = arena, Origin.of(split)
    return _latest[shared.key]


def _cached(cell: Cell) -> Path:
    return cell.cache / f"{digest(cell.fit_key, version('longplay'))}.longplay"


def _log(source: Source) -> Log:
    if isinstance(source, WorldSource):
        frame = simulate_log(any_world(source.place), source.logger, source.events, seed=0)
        return read_log(frame if source.propensities else frame.drop("propensity"))
    if source.rule == "lastfm":
        log = preparations.lastfm(Path(source.path))
    else:
        log = read_log(source.path, items=source.items, tags=source.tags, columns=source.columns)
        log = preparations.tagged_pairs(log, source.rule == "tag-rows") if source.rule else log
    return k_core(log, source.min_events) if source.min_events else log
