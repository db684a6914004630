"""A world's settings, and the users and items drawn for it."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from longplay.settings import Settings

DIMENSIONS, USER_CLUSTERS, ITEM_CLUSTERS = 8, 10, 20


class WorldConfig(Settings):
    population: int = Field(0, ge=0, description="Which users and items are drawn.")
    users: int = Field(100, ge=1, le=10_000)
    items: int = Field(1000, ge=2, le=100_000)
    speed: float = Field(0.1, ge=0, le=10, description="How fast users tire of a cluster (v0).")
    drift: float = Field(1.0, ge=0, le=1, description="How far a mood is renewed in a break.")
    bait_share: float = Field(0.0, ge=0, lt=1, description="The share of items that are bait.")
    bait_lift: float = Field(0.15, description="What bait adds to an item's relevance.")
    fatigue_decay: float = Field(0.9, ge=0, lt=1, description="The fatigue kept at each step.")
    fatigue_dulls: float = Field(0.5, ge=-1, le=1, description="Relevance lost at full fatigue.")
    fatigue_leaves: float = Field(0.05, ge=0, le=1, description="Its added chance of leaving.")
    appeal: float = Field(1.0, gt=0, le=2, description="Scales every user's taste for every item.")
    growth: float = Field(
        0.0, ge=0, le=2, description="What full fatigue adds to bait's relevance."
    )
    genres: int = Field(1, ge=1, le=ITEM_CLUSTERS, description="Groups of item clusters.")
    genre_lift: float = Field(0.0, ge=0, le=1, description="Added taste for a user's own genre.")
    boredom_leaves: float = Field(
        0.0, ge=0, le=1, description="Its chance of leaving, on one genre."
    )


class Population(NamedTuple):
    """What the kernels read."""

    taste: np.ndarray  # (users, items)
    membership: np.ndarray  # (items, clusters)
    by_cluster: np.ndarray  # the same, transposed
    speed: np.ndarray  # (users, clusters)
    bait: np.ndarray  # (items,) 0 or 1
    genre: np.ndarray  # (items,)
    drift: float
    growth: float
    boredom_leaves: float
    bait_lift: float
    fatigue_decay: float
    fatigue_dulls: float
    fatigue_leaves: float


def draw_population(config: WorldConfig) -> Population:
    rng = np.random.default_rng(config.population)
    users, _ = _clustered(rng, config.users, USER_CLUSTERS)
    items, centres = _clustered(rng, config.items, ITEM_CLUSTERS)
    closeness = np.exp(similarity(items, centres) / 0.12)
    membership = closeness / closeness.sum(1, keepdims=True)
    speed = config.speed * rng.uniform(1 / 1.4, 1.4, (config.users, ITEM_CLUSTERS))
    bait = rng.permutation(config.items) < round(config.bait_share * config.items)
    genre = membership.argmax(1) % config.genres
    favoured = genre == rng.integers(config.genres, size=(config.users, 1))
    taste = config.appeal * similarity(users, items) + config.genre_lift * favoured
    arrays = (taste, membership, membership.T, speed, bait)
    fields: list[Any] = [*(np.ascontiguousarray(array, np.float32) for array in arrays), genre]
    return Population(
        *fields, *(getattr(config, name) for name in Population._fields[len(fields) :])
    )


def similarity(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """1 minus the root-mean-square difference, for each pair of points.

    >>> similarity(np.array([[0.0, 0.0]]), np.array([[0.5, 0.5]])).tolist()
    [[0.5]]
    """
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    return 1 - np.sqrt(squares.clip(0) / a.shape[1])


def _clustered(rng: np.random.Generator, size: int, clusters: int) -> tuple[np.ndarray, np.ndarray]:
    centres = rng.random((clusters, DIMENSIONS))
    points = centres[rng.integers(clusters, size=size)] + rng.normal(0, 0.15, (size, DIMENSIONS))
    return points.clip(0, 1), centres
