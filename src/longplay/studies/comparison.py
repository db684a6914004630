"""Train several models on one split, score them alike, and pick one."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from longplay.errors import LongplayError
from longplay.mdp.dataset import Dataset
from longplay.mdp.fitting import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.metrics.intervals import Draws, over_seeds
from longplay.metrics.offline import OfflineTest
from longplay.model.card import Origin
from longplay.model.recipes import Recipe
from longplay.model.recommender import Recommender
from longplay.studies.budget import Budget
from longplay.studies.evaluation import estimates, reference_returns, score_in_world, world_items
from longplay.studies.inspection import ChosenRules
from longplay.studies.results import Comparison, ModelResult, Protocol
from longplay.studies.verdict import decide
from longplay.tables.log import Log
from longplay.tables.splits import TEST, VALID, Split, unsplit
from longplay.worlds.online import OnlineTest

logger = logging.getLogger("longplay")

_RANKING_CRITERIA = ["ndcg_liked@10", "ndcg@10"]


@dataclass(frozen=True)
class Plan:
    """All that a comparison is asked to do."""

    log: Log  # the whole log, for fitting the pick again
    split: Split
    recipes: Mapping[str, Recipe]
    rules: RuleSettings
    metrics: list[str]
    headline: list[str]
    options: FitOptions
    seeds: int
    out: Path
    online: OnlineTest | None = None
    world: str | None = None
    refit: bool = True


@dataclass
class _Entry:
    result: ModelResult
    validation: dict[str, Draws] = field(default_factory=dict)
    test: dict[str, Draws] = field(default_factory=dict)


def run_comparison(plan: Plan) -> Comparison:
    return _Contest(plan).run()


class _Contest:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.origin = plan, Origin.of(plan.split)
        self.dataset = dataset = Dataset.of(plan.split, plan.rules)
        if plan.online:
            world_items(dataset.events.items.ids, plan.online.world)
        seed = plan.options.seed
        self.seeds = list(range(seed, seed + plan.seeds))
        self.tests = {
            part: OfflineTest(dataset.held_out(part), dataset.domain, seed)
            for part in (VALID, TEST)
        }
        self.criteria = ["return"] if plan.online else _RANKING_CRITERIA
        slow = sum(recipe.budgeted for recipe in plan.recipes.values())
        self.budget = Budget(plan.options.budget, slow * plan.seeds + bool(slow and plan.refit))

    def run(self) -> Comparison:
        plan = self.plan
        entries = {label: self._enter(label, index) for index, label in enumerate(plan.recipes)}
        scored = {label: entry for label, entry in entries.items() if not entry.result.error}
        if not scored:
            raise LongplayError(next(iter(entries.values())).result.error)
        verdict = decide(
            {label: entry.validation for label, entry in scored.items()},
            {label: entry.test for label, entry in scored.items()},
            self.criteria,
        )
        verdict.file = self._refit(verdict.pick) if plan.refit else scored[verdict.pick].result.file
        return Comparison(
            protocol=self._protocol(),
            headline=plan.headline,
            models={label: entry.result for label, entry in entries.items()},
            references=reference_returns(plan.online) if plan.online else None,
            verdict=verdict,
        )

    def _enter(self, label: str, stream: int) -> _Entry:
        recipe = self.plan.recipes[label]
        result = ModelResult(model=recipe.name, settings=recipe.config.model_dump())
        runs = []
        for seed in self.seeds:
            try:
                model = self._fit(label, self.dataset, self.origin, seed)
                runs.append(self._score(model))
            except Exception as error:  # one model's failure must not cost the others their results
                result.error = f"{type(error).__name__}: {error}".removeprefix("LongplayError: ")
                logger.warning(f"{label} failed. {result.error}")
                return _Entry(result)
            result.seconds += model.card.fit.seconds / len(self.seeds)
            if seed == self.seeds[0]:
                result.file, result.curve = self._save(model, label), model.card.fit.curve
        validation, test = (
            {name: over_seeds([run[name] for run in part], stream) for name in part[0]}
            for part in zip(*runs, strict=True)
        )
        result.metrics = estimates(test, self.plan.metrics)
        result.validation = estimates(validation, self.criteria)
        return _Entry(result, validation, test)

    def _fit(self, label: str, dataset: Dataset, origin: Origin, seed: int) -> Recommender:
        recipe = self.plan.recipes[label]
        changes = {"seed": seed, "budget": self.budget.share(), "label": label}
        model = Recommender.fit(
            recipe, dataset, origin, self.plan.options.model_copy(update=changes)
        )
        self.budget.spend(model.card.fit.seconds, recipe.budgeted)
        logger.info(
            f"{label}: fitted on {origin.trained_events:,} events in {model.card.fit.seconds:.1f} s"
        )
        return model

    def _score(self, model: Recommender) -> tuple[dict[str, Draws], dict[str, Draws]]:
        own = self.dataset.with_episodes(model.card.rules.episode)

        def offline(part: int, names: list[str]) -> dict[str, Draws]:
            return self.tests[part].score(model.policy, names, own.starts(part))

        online = score_in_world(model, self.plan.online) if self.plan.online else {}
        names = list(dict.fromkeys(self.plan.metrics + self.criteria))
        return offline(VALID, self.criteria) | online, offline(TEST, names) | online

    def _refit(self, label: str) -> str:
        """Fit the pick on the whole log, under the rules that it was judged by."""
        rules = self.dataset.domain.rules
        settings = self.plan.rules.model_copy(
            update={"episode": rules.episode, "repeats": rules.repeats}
        )
        whole = unsplit(self.plan.log)
        model = self._fit(label, Dataset.of(whole, settings), Origin.of(whole), self.seeds[0])
        return self._save(model, f"{label}.final")

    def _save(self, model: Recommender, label: str) -> str:
        path = self.plan.out / f"{re.sub(r'[^A-Za-z0-9_.-]', '_', label)}.longplay"
        model.save(path)
        return str(path)

    def _protocol(self) -> Protocol:
        split = self.plan.split
        return Protocol(
            log=Path(split.log.name).name,
            split=split.name,
            train_events=split.n_train,
            valid_events=split.n_valid,
            test_events=split.n_test,
            items=self.dataset.domain.n_items,
            rules=ChosenRules.of(self.dataset.domain.rules),
            seeds=self.seeds,
            budget=self.plan.options.budget,
            world=self.plan.world,
            test=self.tests[TEST].summary(),
        )
