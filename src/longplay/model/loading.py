"""Open a model file."""

from pydantic import ValidationError

from longplay.errors import LongplayError
from longplay.model.card import Card
from longplay.model.recipes import Recipe, config_class
from longplay.model.recommender import Recommender
from longplay.policies.names import model_class
from longplay.storage import read_file
from longplay.tables.writing import PathLike


def load_model(path: PathLike, device: str = "auto") -> Recommender:
    record, arrays = read_file(path)
    try:
        card = Card.model_validate(record)
    except ValidationError:
        raise LongplayError(f"{path} is a longplay file, but not a model.") from None
    cls = model_class(card.model)
    recipe = Recipe(card.model, cls, config_class(cls).parse(card.settings))
    return Recommender.restore(recipe, card, arrays, device)
