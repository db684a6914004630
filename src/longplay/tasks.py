"""The two tasks, and all that differs between them. No other code asks which one it has."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError

from longplay.datasets.catalogue import Catalogue
from longplay.datasets.files.output import PathLike
from longplay.datasets.log import Log
from longplay.datasets.splits import Split, split_log, split_ratings, unsplit
from longplay.errors import LongplayError, unknown
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model import continuation, side_tables
from longplay.model.card import Card, Origin
from longplay.model.live_events import not_held
from longplay.model.predictor import Predictor
from longplay.model.recipes import Recipe, make_recipes, recipe_of
from longplay.model.recommender import Recommender
from longplay.model.requests import LiveEvent, Request
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.encoder import RatingLog
from longplay.ratings.names import RATING_MODELS
from longplay.registry import ModelTable
from longplay.storage.model_file import read_file

Model = Recommender | Predictor


@dataclass(frozen=True)
class Task[ModelT: Model]:
    models: ModelTable
    model_class: type[ModelT]
    #: The settings that hold for all its models.
    rule_names: tuple[str, ...]
    split: Callable[[Log, str, int], Split]
    fit: Callable[[Recipe, Log, RuleSettings, FitOptions], ModelT]
    continue_fit: Callable[[ModelT, Log, int | None, FitOptions], ModelT]
    with_items: Callable[[ModelT, Catalogue, FitOptions], ModelT]
    #: Those of a request's live events that the model has to be told.
    untold_events: Callable[[ModelT, Request], Sequence[LiveEvent]]
    #: The options and commands that are the other task's, with the error for each.
    refusals: Mapping[str, str]
    #: Whether a study runs each model in a cell of its own, or compares them all in one.
    cell_per_model: bool
    #: These two import PyTorch, so they are named here and imported on first use.
    scoring_module: str
    onnx_graph: str

    @property
    def scoring(self) -> Any:
        """The module with its `parse_metrics`, `compare`, `evaluate` and `objective`."""
        return resolve_name(self.scoring_module)

    def recipes(
        self, models: str | Iterable[str], settings: Mapping[str, Any] | None
    ) -> tuple[dict[str, Recipe], RuleSettings]:
        recipes, rules = make_recipes(models, settings or {}, self.models, self.rule_names)
        return recipes, RuleSettings.parse(rules)

    def accept(self, **options: Any) -> dict[str, Any]:
        """Those of `options` that are given. It is an error if one is for the other task."""
        given = {name: v for name, v in options.items() if v is not None and v is not False}
        if refused := [name for name in given if name in self.refusals]:
            raise LongplayError(self.refusals[refused[0]])
        return given


def _fit_recommender(
    recipe: Recipe, log: Log, rules: RuleSettings, options: FitOptions
) -> Recommender:
    dataset = Dataset.of(whole := unsplit(log), rules)
    dataset.warn_if_all_liked()
    return Recommender.fit(recipe, dataset, Origin.of(whole), options)


def _fit_predictor(recipe: Recipe, log: Log, rules: RuleSettings, options: FitOptions) -> Predictor:
    rating_log = RatingLog.of(log, rules.max_tags)
    return Predictor.fit(recipe, rating_log, Origin.of(unsplit(log)), options)


NEXT_ITEM = Task(
    models=NEXT_ITEM_MODELS,
    model_class=Recommender,
    rule_names=tuple(RuleSettings.model_fields),
    split=split_log,
    fit=_fit_recommender,
    continue_fit=continuation.continue_recommender,
    with_items=side_tables.recommender_with_items,
    untold_events=lambda model, request: not_held(model.events, request),
    refusals={
        "stream": "--stream is for --task ratings.",
        "predict": "This model ranks items. To predict ratings, train with --task ratings.",
    },
    cell_per_model=True,
    scoring_module="longplay.evaluation.next_item",
    onnx_graph="longplay.model.onnx_export:recommender_graph",
)
RATINGS = Task(
    models=RATING_MODELS,
    model_class=Predictor,
    rule_names=("max_tags",),
    split=split_ratings,
    fit=_fit_predictor,
    continue_fit=continuation.continue_predictor,
    with_items=side_tables.predictor_with_items,
    untold_events=lambda _, request: [event for event in request.live if event.feedback],
    refusals={
        name: f"A rating model takes no {name}."
        for name in ("candidates", "attributes", "context", "users")
    }
    | {
        "posted_items": "A rating model has to be trained to take new items.",
        "retire": "--retire is for next-item models.",
        "rules": "Rules on lists do not change a rating model's errors. Leave them out.",
        "world": "--world tests next-item models. Rating models are tested on a log.",
        "overall": "--overall describes next-item models. Give --user for a rating model.",
    },
    cell_per_model=False,
    scoring_module="longplay.evaluation.ratings",
    onnx_graph="longplay.model.onnx_export:predictor_graph",
)
TASKS: dict[str, Task[Any]] = {NEXT_ITEM_MODELS.task: NEXT_ITEM, RATING_MODELS.task: RATINGS}


def find_task(name: str) -> Task[Any]:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def load(file: PathLike | Model, *, model: str | None = None, device: str = "auto") -> Model:
    """Open a model file. One of your own class opens only if `model` names that `module:Class`."""
    if not isinstance(file, str | os.PathLike):
        return file
    record, arrays = read_file(file)
    try:
        card = Card.model_validate(record)
    except ValidationError:
        raise LongplayError(f"{file} is a longplay file, but not a model.") from None
    if ":" in card.model and model != card.model:
        raise LongplayError(
            f"{file} holds a model of the class {card.model!r}, and loading would run its module. "
            "If you trust that code, name it with --model (in Python, model=)."
        )
    task = find_task(card.task)
    try:
        return task.model_class.restore(recipe_of(card, task.models), card, arrays, device)
    except (KeyError, RuntimeError) as error:
        if ":" not in card.model:
            raise
        raise LongplayError(
            f"{file} does not fit {card.model} as it is now ({error!r}). If the class has changed "
            "since the file was saved, train it again."
        ) from None
