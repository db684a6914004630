"""A random world's items, and its settings in the form that kernels read."""

from typing import Any, NamedTuple

import numpy as np

from longplay.worlds.generated.config import RandomConfig

_MEAN_WATCH = 60  # seconds, of an item that is liked in full
_FEW = 0.25  # the share of items that harm, or help, where only a few do


class Catalogue(NamedTuple):
    centres: np.ndarray  # (topics, dimensions)
    vectors: np.ndarray  # (dimensions, items), each of length 1
    topic: np.ndarray
    quality: np.ndarray  # in logits
    worth: np.ndarray  # the feedback that full liking is expected to add
    merit: np.ndarray  # what it does to goodwill; mean 0, spread 1
    cost: np.ndarray  # the time it takes; mean 1
    pull: np.ndarray  # how well a user with its vector for a taste can be served; mean 0, spread 1
    reputation: np.ndarray  # what the logger thinks of it, whoever the user is
    exposure: np.ndarray  # (slate,) each position's chance of a look


def draw_catalogue(config: RandomConfig) -> Catalogue:
    rng = np.random.default_rng([config.population, 15])
    n_items, dimensions = config.items, config.dimensions
    centres = _unit(rng.normal(size=(config.topics, dimensions)))
    topic = rng.choice(config.topics, n_items, p=rng.dirichlet(np.full(config.topics, 5)))
    offsets = rng.normal(0, config.scatter / dimensions**0.5, (n_items, dimensions))
    vectors = _unit(centres[topic] + offsets)

    def trait() -> np.ndarray:
        shared, own = rng.normal(size=config.topics)[topic], rng.normal(size=n_items)
        return _standard(_blend(shared, own, config.by_topic**0.5))

    appeal, length = trait(), trait()
    quality = config.quality * appeal
    merit = -_blend(appeal, trait(), config.conflict)
    if config.merits != "graded":
        merit = merit > np.quantile(merit, _FEW if config.merits == "few-harm" else 1 - _FEW)
    watched = config.feedback in ("watch", "autoplay")
    cost = np.exp(config.time_cost * _blend(appeal, length, config.conflict))
    seconds = _MEAN_WATCH * np.exp(0.3 * length)
    worth = seconds if watched else np.full(n_items, 4 if config.feedback == "rating" else 1)
    logits = quality + config.taste * dimensions**0.5 * vectors @ vectors.T
    pull = np.sort(logits)[:, -config.cap * config.slate :].mean(1)
    reputation = config.knows_quality * quality + rng.normal(0, config.prejudice, n_items)
    exposure = np.arange(1.0, config.slate + 1) ** -config.position_bias
    traits = quality, worth, _standard(merit), cost / cost.mean(), _standard(pull), reputation
    centres, vectors, *rest = (
        np.ascontiguousarray(array, np.float32) for array in (centres, vectors.T, *traits, exposure)
    )
    return Catalogue(centres, vectors, topic.astype(np.uint32), *rest)


def sizes_of(config: RandomConfig) -> Any:
    """One record of the config's numbers and of a few that follow from them."""
    numbers = {name: x for name, x in config if not isinstance(x, str)} | {
        "offset": 0,  # added to every logit, to give the config's rate
        "regulars": round(config.returning * config.users),
        "rated": config.feedback == "rating",
        "timed": config.feedback in ("watch", "autoplay"),
        "skippable": config.feedback in ("click", "watch"),
        "boredom_kept": 0.5 ** (1 / config.boredom_memory),
        "goodwill_kept": 0.5 ** (1 / config.goodwill_memory),
    }
    return np.rec.array([tuple(numbers.values())], [(name, float) for name in numbers])[0]


def _blend(given: np.ndarray, other: np.ndarray, correlation: float) -> np.ndarray:
    return correlation * given + (1 - correlation**2) ** 0.5 * other


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
