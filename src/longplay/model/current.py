"""The ranker that runs now, as a model that can be scored beside the others."""

from longplay.mdp.candidates import CandidateLists, Current
from longplay.mdp.dataset import Dataset
from longplay.mdp.fit import FitOptions
from longplay.model.card import Origin
from longplay.model.recipes import Recipe
from longplay.model.recommender import Recommender
from longplay.settings import Settings

CURRENT = "current"


def current_model(dataset: Dataset, candidate_lists: CandidateLists, origin: Origin) -> Recommender:
    recipe = Recipe(CURRENT, lambda *_: Current(candidate_lists), Settings())
    return Recommender.fit(recipe, dataset, origin, FitOptions())
