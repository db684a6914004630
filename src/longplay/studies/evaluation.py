"""Score one fitted model, on a log or in a world."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.errors import LongplayError
from longplay.mdp.fitting import HeldOut
from longplay.mdp.trajectories import Trajectories
from longplay.metrics.intervals import Draws, Estimate
from longplay.metrics.offline import HeldOutSummary, OfflineTest
from longplay.model.joining import NEW, already_held, join_log, stored_events
from longplay.model.predictor import Predictor
from longplay.model.recommender import Recommender
from longplay.studies.rating_test import RatingTest, with_groups
from longplay.studies.results import ErrorProfile
from longplay.tables.ids import IdMap
from longplay.tables.log import Log
from longplay.worlds.online import OnlineTest
from longplay.worlds.protocol import World

logger = logging.getLogger("longplay")


class Evaluation(BaseModel):
    model: str
    metrics: dict[str, Estimate]
    #: In a world: the return of each of its own loggers.
    references: dict[str, Estimate] | None = None
    held_out: HeldOutSummary | None = None
    #: For a rating model: its errors under the protocol asked for.
    protocols: dict[str, ErrorProfile] = {}


def estimates(draws: Mapping[str, Draws], names: Sequence[str]) -> dict[str, Estimate]:
    return {name: draws[name].estimate() for name in names if name in draws}


def reference_returns(test: OnlineTest) -> dict[str, Estimate]:
    return {name: scores["return"].estimate() for name, scores in test.references().items()}


def new_events(model: Recommender, log: Log) -> HeldOut:
    """The log's events that the model does not hold, after the history that it does."""
    card, given = model.card, log.events
    if card.rules.feedback.kind != "none" and not log.has("feedback"):
        raise LongplayError(f"{log.name} has no feedback column, as the training log had.")
    shared = model.shares_users_with(log)
    stored = stored_events(model.events, given.head(len(given) if shared else 0))
    if shared:
        given = given.filter(~already_held(stored, given, ["user", "item", "time"]))
    elif log.has("time") and model.events.time is not None:
        everything = model.events.decode(np.arange(len(model.events.users)))
        given = given.filter(~already_held(everything, given, ["item", "time"]))
    _check_something_is_new(log, given)
    events = join_log(stored, given, model.events.items)
    known = model.user_indices(events.users.ids, shared)
    trajectories = Trajectories.of(events, card.rules, known, np.ones(len(events), bool))
    return HeldOut(trajectories, np.flatnonzero(events.part == NEW))


def score_on_log(
    model: Recommender, log: Log, names: Sequence[str], seed: int
) -> tuple[dict[str, Draws], HeldOutSummary]:
    test = OfflineTest(new_events(model, log), model.domain, seed)
    return test.score(model.policy, names), test.summary()


def world_items(items: pl.Series, world: World) -> np.ndarray:
    """The world's number for each of these item ids."""
    numbers = IdMap(map(str, range(world.n_items))).indices(items)
    if (numbers < 0).any():
        raise LongplayError(
            f"The item {items.filter(numbers < 0)[0]!r} is not in this world, whose items are 0 to "
            f"{world.n_items - 1}. Use a log that `longplay simulate` wrote for the same world."
        )
    return numbers


def score_in_world(model: Recommender, test: OnlineTest) -> dict[str, Draws]:
    items = world_items(model.events.items.ids[: model.card.n_items], test.world)
    stored = model.stored(pl.Series(np.arange(test.world.n_users)).cast(pl.String)).with_open(False)
    return test.score(
        model.policy, model.selector(seed=test.seed), model.as_seen(stored), stored, items
    )


def evaluate_predictor(model: Predictor, log: Log, stream: bool, seed: int) -> Evaluation:
    new, protocol = model.not_held(log), "stream" if stream else "frozen"
    _check_something_is_new(log, new)
    draws, profile = RatingTest(model.ledger, new, seed).score(model, protocol)
    profile = with_groups(profile, draws, protocol)
    return Evaluation(
        model=model.card.model, metrics=profile.groups["all"], protocols={protocol: profile}
    )


def _check_something_is_new(log: Log, new: pl.DataFrame) -> None:
    if new.is_empty():
        raise LongplayError(
            f"The model already holds every event of {log.name}, so none is left to test on. "
            "Give newer events, or use `longplay compare`, which holds some out."
        )
    if held := len(log) - len(new):
        logger.warning(f"{held:,} events that the model already holds are used as history only.")
