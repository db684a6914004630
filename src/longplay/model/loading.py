"""Open a model file."""

from pydantic import ValidationError

from longplay.errors import LongplayError, unknown
from longplay.model.card import Card
from longplay.model.predictor import Predictor
from longplay.model.recipes import Recipe, config_class
from longplay.model.recommender import Recommender
from longplay.naming import ModelTable
from longplay.policies.names import NEXT_ITEM_MODELS
from longplay.ratings.names import RATING_MODELS
from longplay.storage import read_file
from longplay.tables.writing import PathLike

Model = Recommender | Predictor

TASKS = {table.task: table for table in (NEXT_ITEM_MODELS, RATING_MODELS)}


def models_of(task: str) -> ModelTable:
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    return TASKS[task]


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
    cls = models_of(card.task).find(card.model)
    recipe = Recipe(card.model, cls, config_class(cls).parse(card.settings))
    return (Predictor if card.task == "ratings" else Recommender).restore(
        recipe, card, arrays, device
    )
