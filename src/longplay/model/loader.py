"""A model of either task: fit one, or open its file."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import ValidationError

from longplay.datasets.files.output import PathLike
from longplay.datasets.log import Log
from longplay.datasets.splits import unsplit
from longplay.errors import LongplayError, unknown
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.mdp.rules import RuleSettings
from longplay.model.card import Card, Origin
from longplay.model.predictor import Predictor
from longplay.model.recipes import Recipe, config_class, make_recipes
from longplay.model.recommender import Recommender
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.encoder import RatingLog
from longplay.ratings.names import RATING_MODELS
from longplay.registry import ModelTable
from longplay.storage.model_file import read_file

Model = Recommender | Predictor

TASKS = {table.task: table for table in (NEXT_ITEM_MODELS, RATING_MODELS)}


def models_of(task: str) -> ModelTable:
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    return TASKS[task]


def task_recipes(
    task: str, models: str | Iterable[str], settings: Mapping[str, Any] | None
) -> tuple[dict[str, Recipe], RuleSettings]:
    general = ["max_tags"] if task == "ratings" else list(RuleSettings.model_fields)
    recipes, rules = make_recipes(models, settings or {}, models_of(task), general)
    return recipes, RuleSettings.parse(rules)


def fit_whole(
    task: str, recipe: Recipe, log: Log, rules: RuleSettings, options: FitOptions
) -> Model:
    whole = unsplit(log)
    if task == "ratings":
        return Predictor.fit(recipe, RatingLog.of(log, rules.max_tags), Origin.of(whole), options)
    dataset = Dataset.of(whole, rules)
    dataset.warn_if_all_liked()
    return Recommender.fit(recipe, dataset, Origin.of(whole), options)


def load_model(path: PathLike, device: str = "auto", trusted: str | None = None) -> Model:
    """`trusted` is the `module:Class` that the user allows the file to import."""
    record, arrays = read_file(path)
    try:
        card = Card.model_validate(record)
    except ValidationError:
        raise LongplayError(f"{path} is a longplay file, but not a model.") from None
    if ":" in card.model and trusted != card.model:
        raise LongplayError(
            f"{path} holds a model of the class {card.model!r}, and loading would run its module. "
            "If you trust that code, name it with --model (in Python, model=)."
        )
    kind = Predictor if card.task == "ratings" else Recommender
    try:
        return kind.restore(recipe_of(card), card, arrays, device)
    except (KeyError, RuntimeError) as error:
        if ":" not in card.model:
            raise
        raise LongplayError(
            f"{path} does not fit {card.model} as it is now ({error!r}). If the class has changed "
            "since the file was saved, train it again."
        ) from None


def recipe_of(card: Card) -> Recipe:
    cls = models_of(card.task).find(card.model)
    return Recipe(card.model, cls, config_class(cls).parse(card.settings))


def next_item_only(model: Model, **options: Any) -> dict[str, Any]:
    """Those of `options` that are given, which a rating model cannot take."""
    given = {name: value for name, value in options.items() if value is not None}
    if given and isinstance(model, Predictor):
        raise LongplayError(f"A rating model takes no {next(iter(given))}.")
    return given


def as_predictor(model: Model) -> Predictor:
    if not isinstance(model, Predictor):
        raise LongplayError(
            "This model ranks items. To predict ratings, train with --task ratings."
        )
    return model
