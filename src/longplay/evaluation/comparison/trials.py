"""The fits of one comparison: each model on each seed, within one budget."""

import math
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from longplay.datasets.log import Log
from longplay.datasets.splits import Split
from longplay.errors import LongplayError, in_words, logger
from longplay.evaluation.comparison.budget import Budget
from longplay.evaluation.inspection import inspect_log
from longplay.evaluation.metrics.intervals import Draws, over_seeds
from longplay.evaluation.results import Comparison, EvaluationProtocol, ModelResult, Scores
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.fitted import FittedModel
from longplay.model.recipes import Recipe

#: Fits a recipe with these options and scores it.
Trial = Callable[[Recipe, FitOptions], tuple[FittedModel, Scores]]

_SAMPLE_USERS = 3


@dataclass
class Trials:
    log: Log  # the whole log
    split: Split
    recipes: Mapping[str, Recipe]
    rules: RuleSettings
    options: FitOptions
    out: Path
    seeds: int = 1
    #: `Task.fit`, if the pick is to be fitted again on the whole log.
    refit: Callable[[Recipe, Log, RuleSettings, FitOptions], Any] | None = None
    fits_per_trial: int = 1

    def __post_init__(self) -> None:
        slow = sum(recipe.budgeted for recipe in self.recipes.values())
        fits = slow * self.seeds * self.fits_per_trial + bool(slow and self.refit)
        self.budget, self._files = Budget(self.options.budget, fits), {"twin"}
        self._seeds = list(range(self.options.seed, self.options.seed + self.seeds))

    def run(self, trial: Trial) -> tuple[dict[str, ModelResult], dict[str, Scores]]:
        """Every model's result, and the scores of those that did not fail."""
        results, field = {}, {}
        for stream, (label, recipe) in enumerate(self.recipes.items()):
            settings = recipe.config.model_dump(mode="json")
            results[label] = ModelResult(model=recipe.name, settings=settings)
            if runs := self._on_each_seed(trial, label, results[label]):
                validation = _averaged([run.validation for run in runs], stream)
                test = _averaged([run.test for run in runs], stream)
                cut = any(run.undertrained for run in runs)
                field[label] = replace(runs[0], validation=validation, test=test, undertrained=cut)
        if not field:
            raise LongplayError(next(iter(results.values())).error)
        return results, field

    def fit[ModelT: FittedModel](
        self,
        fit: Callable[..., ModelT],
        recipe: Recipe,
        *data: Any,
        options: FitOptions,
        timed: bool = True,
    ) -> ModelT:
        """`fit(recipe, *data, options)`: within its share of the budget, if it is `timed`."""
        share = self.budget.share() if timed else None
        model = fit(recipe, *data, options.model_copy(update={"budget": share}))
        events, seconds = model.card.origin.trained_events, model.card.fit.seconds
        self.budget.spend(seconds, recipe.budgeted)
        logger.info(f"{options.label}: fitted on {events:,} events in {seconds:.1f} s")
        return model

    def protocol(self, **particulars: Any) -> EvaluationProtocol:
        return EvaluationProtocol(
            log=Path(self.split.log.name).name,
            split=self.split.name,
            train_events=self.split.n_train,
            valid_events=self.split.n_valid,
            test_events=self.split.n_test,
            seeds=self._seeds,
            budget=self.options.budget,
            **particulars,
        )

    def conclude(self, result: Comparison, rules: RuleSettings) -> Comparison:
        """Fit the pick on the whole log, and add what the report shows beside the scores."""
        verdict = result.verdict
        judged, recipe = result.models[verdict.pick], self.recipes[verdict.pick]
        verdict.file = judged.file
        if self.refit:
            if steps := self._steps_for_the_whole_log(judged):
                recipe = with_settings(recipe, steps=steps)
            options = self.options.model_copy(update={"label": verdict.pick})
            model = self.fit(self.refit, recipe, self.log, rules, options=options)
            verdict.file = self._save(model, f"{verdict.pick}.final")
            if model.card.fit.cut_short and verdict.pick not in verdict.undertrained:
                verdict.undertrained.append(verdict.pick)
                verdict.notes.append(f"The budget cut short {verdict.pick}'s fit on the whole log.")
            latest = self.log.events["user"].tail(1000).unique(maintain_order=True)
            for user in latest.tail(_SAMPLE_USERS):
                with suppress(LongplayError):  # a user may have nothing left to be shown
                    result.samples.append(model.explain(user))
        trusted = ["--model", recipe.name] * (":" in recipe.name)
        if not verdict.expected_to_lose:
            verdict.command = shlex.join(["longplay", "serve", str(verdict.file), *trusted])
        result.profile = inspect_log(self.log, rules)
        return result

    def _on_each_seed(self, trial: Trial, label: str, result: ModelResult) -> list[Scores]:
        runs: list[Scores] = []
        for seed in self._seeds:
            options = self.options.model_copy(update={"seed": seed, "label": label})
            try:
                model, scores = trial(self.recipes[label], options)
            except Exception as error:  # one model's failure must not cost the others their results
                result.error = in_words(error)
                logger.warning(f"{label} failed. {result.error}")
                return []
            if not runs:
                result.file, result.curve = self._save(model, label), model.card.fit.curve
            result.seconds += model.card.fit.seconds / self.seeds
            runs.append(scores)
        return runs

    def _save(self, model: FittedModel, label: str) -> str:
        name = re.sub(r"[^\w.-]", "_", label)
        while name.lower() in self._files:  # labels that differ must not share a file
            name += "_"
        self._files.add(name.lower())
        model.save(path := self.out / f"{name}.longplay")
        return str(path)

    def _steps_for_the_whole_log(self, judged: ModelResult) -> int | None:
        """If validation ended the fit that was judged: as many passes as its best weights had."""
        checks = [(point.validation, point.step) for point in judged.curve if point.validation]
        if not checks or min(checks) == checks[-1] or "steps" not in judged.settings:
            return None
        return math.ceil(min(checks)[1] * len(self.log) / self.split.n_train)


def with_settings(recipe: Recipe, **changes: Any) -> Recipe:
    return replace(recipe, config=recipe.config.model_copy(update=changes))


def _averaged(runs: list[dict[str, Draws]], stream: int) -> dict[str, Draws]:
    return {name: over_seeds([run[name] for run in runs], stream) for name in runs[0]}
