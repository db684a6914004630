"""What both tasks' comparisons share: seeds, the budget, failures and files."""

import logging
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from longplay.errors import LongplayError
from longplay.mdp.fitting import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.metrics.intervals import Draws, over_seeds
from longplay.model.fitted import FittedModel
from longplay.model.recipes import Recipe
from longplay.studies.budget import Budget
from longplay.studies.results import ModelResult, Protocol
from longplay.tables.log import Log
from longplay.tables.splits import Split

logger = logging.getLogger("longplay")

ModelT = TypeVar("ModelT", bound=FittedModel)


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


@dataclass
class Entry:
    """One model's results, over all seeds."""

    result: ModelResult
    validation: dict[str, Draws] = field(default_factory=dict)
    test: dict[str, Draws] = field(default_factory=dict)


#: (label, seed, its result so far) -> the fitted model, its validation scores and its test scores
Trial = Callable[[str, int, ModelResult], tuple[FittedModel, dict[str, Draws], dict[str, Draws]]]


class Contest:
    def __init__(self, plan: Plan, fits_per_trial: int = 1) -> None:
        self.plan = plan
        self.seeds = list(range(plan.options.seed, plan.options.seed + plan.seeds))
        slow = sum(recipe.budgeted for recipe in plan.recipes.values())
        self.budget = Budget(
            plan.options.budget, slow * plan.seeds * fits_per_trial + bool(slow and plan.refit)
        )

    def enter_all(self, trial: Trial) -> tuple[dict[str, ModelResult], dict[str, Entry]]:
        """Every model's result, and the entries of those that did not fail."""
        entries = {label: self._enter(label, n, trial) for n, label in enumerate(self.plan.recipes)}
        scored = {label: entry for label, entry in entries.items() if not entry.result.error}
        if not scored:
            raise LongplayError(next(iter(entries.values())).result.error)
        return {label: entry.result for label, entry in entries.items()}, scored

    def fit(self, fit: Callable[..., ModelT], label: str, seed: int, *data: Any) -> ModelT:
        recipe = self.plan.recipes[label]
        changes = {"seed": seed, "budget": self.budget.share(), "label": label}
        model = fit(recipe, *data, self.plan.options.model_copy(update=changes))
        card = model.card
        self.budget.spend(card.fit.seconds, recipe.budgeted)
        logger.info(
            f"{label}: fitted on {card.origin.trained_events:,} events in {card.fit.seconds:.1f} s"
        )
        return model

    def save(self, model: FittedModel, label: str) -> str:
        path = self.plan.out / f"{re.sub(r'[^A-Za-z0-9_.-]', '_', label)}.longplay"
        model.save(path)
        return str(path)

    def protocol(self, **particulars: Any) -> Protocol:
        split = self.plan.split
        return Protocol(
            log=Path(split.log.name).name,
            split=split.name,
            train_events=split.n_train,
            valid_events=split.n_valid,
            test_events=split.n_test,
            seeds=self.seeds,
            budget=self.plan.options.budget,
            **particulars,
        )

    def _enter(self, label: str, stream: int, trial: Trial) -> Entry:
        recipe, runs = self.plan.recipes[label], []
        result = ModelResult(model=recipe.name, settings=recipe.config.model_dump(mode="json"))
        for seed in self.seeds:
            try:
                model, *scores = trial(label, seed, result)
            except Exception as error:  # one model's failure must not cost the others their results
                result.error = f"{type(error).__name__}: {error}".removeprefix("LongplayError: ")
                logger.warning(f"{label} failed. {result.error}")
                return Entry(result)
            runs.append(scores)
            result.seconds += model.card.fit.seconds / len(self.seeds)
            if seed == self.seeds[0]:
                result.file, result.curve = self.save(model, label), model.card.fit.curve
        validation, test = (
            {name: over_seeds([run[name] for run in part], stream) for name in part[0]}
            for part in zip(*runs, strict=True)
        )
        return Entry(result, validation, test)
