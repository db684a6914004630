"""Put a fitted model in a world, matching its raw ids to the world's."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.errors import LongplayError
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.online import OnlineTest
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.context import coded
from longplay.model.recommender import Recommender
from longplay.twin.world import TwinWorld
from longplay.worlds.names import WorldLike, open_world
from longplay.worlds.protocol import BrowsedWorld, World


def any_world(world: WorldLike, device: str = "auto") -> World:
    """`open_world`, or a saved twin."""
    path = Path(world if isinstance(world, str | os.PathLike) else "")
    if path.suffix == ".longplay" or (path.is_file() and path.suffix.lower() != ".toml"):
        return TwinWorld.load(path, device)
    return open_world(world)


def ids_in(world: World, kind: str) -> pl.Series:
    """A world's `user` or `item` ids: its own, or else its numbers."""
    own = getattr(world, f"{kind}_ids", None)
    return (
        pl.Series(np.arange(getattr(world, f"n_{kind}s"))).cast(pl.String)
        if own is None
        else pl.Series(own)
    )


def world_items(items: pl.Series, world: World) -> np.ndarray:
    """The world's number for each of these item ids. A twin may lack some: those are -1."""
    numbers = IdMap(ids_in(world, "item")).indices(items)
    if (numbers < 0).mean() > (0.9 if isinstance(world, TwinWorld) else 0):
        raise LongplayError(
            f"The item {items.filter(numbers < 0)[0]!r} is not in this world. Use a log that "
            "`longplay simulate` wrote for the same world, or the log that the twin learned from."
        )
    return numbers


def score_in_world(
    model: Recommender, test: OnlineTest, candidate_lists: CandidateLists | None = None
) -> dict[str, Draws]:
    """With `candidate_lists`, each user is shown only their own candidates."""
    world, features = test.world, model.card.rules.context_features
    items, users = world_items(model.domain.item_ids, world), ids_in(world, "user")
    selector = model.selector(
        test.seed, candidate_lists, bar=model.domain.item_ids.filter(items < 0)
    )
    stored = model.stored(users).with_open(False)
    if isinstance(world, BrowsedWorld) and stored.own is None:
        stored = replace(stored, own=np.full(len(stored.item), not model.card.rules.recommended))
    if candidate_lists:
        if candidate_lists.users is None:
            raise LongplayError("In a world, --candidates needs a list for each user, not slate.")
        stored = replace(stored, list_id=candidate_lists.users.indices(users))

    def describe(rows: np.ndarray, context: dict[str, np.ndarray]) -> np.ndarray:
        frame = pl.DataFrame({f"context:{name}": values for name, values in context.items()})
        return coded(
            features, frame.cast(pl.String).with_columns(user=users.gather(rows)), model.attributes
        )

    if features:
        stored = replace(stored, context=coded(features, users.to_frame("user"), model.attributes))
    seen = model.as_seen(stored)
    return test.score(model.policy, selector, seen, stored, items, describe if features else None)


def reference_returns(test: OnlineTest) -> dict[str, Estimate]:
    return {name: scores["return"].estimate() for name, scores in test.references().items()}
