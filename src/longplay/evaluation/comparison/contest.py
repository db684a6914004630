"""What both tasks' comparisons share: seeds, the budget, failures and files."""

import logging
import math
import re
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from longplay.datasets.log import Log
from longplay.datasets.splits import Split
from longplay.errors import LongplayError, in_words
from longplay.evaluation.comparison.budget import Budget
from longplay.evaluation.inspection import inspect_log
from longplay.evaluation.metrics.intervals import over_seeds
from longplay.evaluation.results import (
    Comparison,
    EvaluationProtocol,
    ModelResult,
    Scores,
    estimates,
)
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.fitted import FittedModel
from longplay.model.loader import fit_whole
from longplay.model.recipes import Recipe

logger = logging.getLogger("longplay")


@dataclass(frozen=True)
class Plan:
    """What a comparison is asked to do."""

    log: Log  # the whole log, for fitting the pick again
    split: Split
    recipes: Mapping[str, Recipe]
    rules: RuleSettings
    options: FitOptions
    seeds: int
    out: Path
    refit: bool = True


#: (label, seed, its result so far) -> the fitted model and its scores
Trial = Callable[[str, int, ModelResult], tuple[FittedModel, Scores]]

_SAMPLE_USERS = 3


class Contest:
    def __init__(self, plan: Plan, fits_per_trial: int = 1, extra_fits: int = 0) -> None:
        self.plan, self.names = plan, {"twin"}
        self.seeds = list(range(plan.options.seed, plan.options.seed + plan.seeds))
        slow = sum(recipe.budgeted for recipe in plan.recipes.values())
        fits = slow * plan.seeds * fits_per_trial + bool(slow and plan.refit) + extra_fits
        self.budget = Budget(plan.options.budget, fits)

    def enter_all(self, trial: Trial) -> tuple[dict[str, ModelResult], dict[str, Scores]]:
        """Every model's result, and the scores of those that did not fail."""
        results = {
            label: ModelResult(model=recipe.name, settings=recipe.config.model_dump(mode="json"))
            for label, recipe in self.plan.recipes.items()
        }
        runs = {
            label: self._enter(label, n, trial, results[label]) for n, label in enumerate(results)
        }
        if not any(runs.values()):
            raise LongplayError(next(iter(results.values())).error)
        return results, {label: scores for label, scores in runs.items() if scores}

    def conclude(self, result: Comparison, rules: RuleSettings) -> Comparison:
        """Fit the pick on the whole log, and add what the report shows beside the scores."""
        plan, verdict = self.plan, result.verdict
        verdict.file = result.models[verdict.pick].file
        name = plan.recipes[verdict.pick].name
        if plan.refit:
            model = self.fit(
                partial(fit_whole, result.protocol.task),
                verdict.pick,
                self.seeds[0],
                plan.log,
                rules,
                steps=self._steps_for_the_whole_log(result.models[verdict.pick]),
            )
            verdict.file = self.save(model, f"{verdict.pick}.final")
            users = (
                plan.log.events["user"].tail(1000).unique(maintain_order=True).tail(_SAMPLE_USERS)
            )
            for user in users:
                with suppress(LongplayError):  # a user may have nothing left to be shown
                    result.samples.append(model.explain(user))
        verdict.command = shlex.join(
            ["longplay", "serve", str(verdict.file), *["--model", name] * (":" in name)]
        )
        result.profile = inspect_log(plan.log, rules)
        return result

    def fit[ModelT: FittedModel](
        self,
        fit: Callable[..., ModelT],
        label: str,
        seed: int,
        *data: Any,
        steps: int | None = None,
    ) -> ModelT:
        recipe = self.plan.recipes[label]
        if steps:
            recipe = replace(recipe, config=recipe.config.model_copy(update={"steps": steps}))
        changes = {"seed": seed, "budget": self.budget.share(), "label": label}
        model = fit(recipe, *data, self.plan.options.model_copy(update=changes))
        card = model.card
        self.budget.spend(card.fit.seconds, recipe.budgeted)
        logger.info(
            f"{label}: fitted on {card.origin.trained_events:,} events in {card.fit.seconds:.1f} s"
        )
        return model

    def save(self, model: FittedModel, label: str) -> str:
        name = re.sub(r"[^\w.-]", "_", label)
        while name.lower() in self.names:  # labels that differ must not share a file
            name += "_"
        self.names.add(name.lower())
        path = self.plan.out / f"{name}.longplay"
        model.save(path)
        return str(path)

    def protocol(self, **particulars: Any) -> EvaluationProtocol:
        split = self.plan.split
        return EvaluationProtocol(
            log=Path(split.log.name).name,
            split=split.name,
            train_events=split.n_train,
            valid_events=split.n_valid,
            test_events=split.n_test,
            seeds=self.seeds,
            budget=self.plan.options.budget,
            **particulars,
        )

    def _steps_for_the_whole_log(self, judged: ModelResult) -> int | None:
        """If validation ended the fit that was judged: as many passes as its best weights had."""
        checks = [(point.validation, point.step) for point in judged.curve if point.validation]
        if not checks or min(checks) == checks[-1] or "steps" not in judged.settings:
            return None
        return math.ceil(min(checks)[1] * len(self.plan.log) / self.plan.split.n_train)

    def _enter(self, label: str, stream: int, trial: Trial, result: ModelResult) -> Scores | None:
        runs = []
        for seed in self.seeds:
            try:
                model, scores = trial(label, seed, result)
            except Exception as error:  # one model's failure must not cost the others their results
                result.error = in_words(error)
                logger.warning(f"{label} failed. {result.error}")
                return None
            runs.append(scores)
            result.seconds += model.card.fit.seconds / len(self.seeds)
            if seed == self.seeds[0]:
                result.file = self.save(model, label)
                result.curve = model.card.fit.curve
        validation = {
            name: over_seeds([run.validation[name] for run in runs], stream)
            for name in runs[0].validation
        }
        test = {name: over_seeds([run.test[name] for run in runs], stream) for name in runs[0].test}
        result.validation = estimates(validation, validation)
        return replace(runs[0], validation=validation, test=test)
