"""Score fitted models on a log or in a world, alone or in a pair."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.errors import LongplayError
from longplay.estimators.judge import Candidate, Judge
from longplay.estimators.per_step import Support
from longplay.mdp.dataset import Dataset
from longplay.mdp.fitting import FitOptions, HeldOut
from longplay.mdp.trajectories import Trajectories
from longplay.metrics.intervals import Draws, Estimate
from longplay.metrics.names import ESTIMATED
from longplay.metrics.offline import HeldOutSummary, OfflineTest
from longplay.model.joining import NEW, already_held, join_log, stored_events
from longplay.model.loading import Model
from longplay.model.predictor import Predictor
from longplay.model.recommender import Recommender
from longplay.studies.arena import Arena
from longplay.studies.playing import reference_returns, score_in_world
from longplay.studies.rating_test import RatingTest, with_groups
from longplay.studies.results import ErrorProfile, estimates
from longplay.tables.log import Log
from longplay.tables.splits import TEST, TRAIN, VALID
from longplay.worlds.online import OnlineTest

logger = logging.getLogger("longplay")


class Evaluation(BaseModel):
    model: str
    metrics: dict[str, Estimate] = {}
    #: With `against`: the other model's metrics, and this one's less those, in paired intervals.
    against: dict[str, Estimate] | None = None
    differences: dict[str, Estimate] | None = None
    #: In a world: the return of each of its own loggers.
    references: dict[str, Estimate] | None = None
    held_out: HeldOutSummary | None = None
    support: Support | None = None
    #: For a rating model: its errors under the protocol asked for.
    protocols: dict[str, ErrorProfile] = {}


def evaluate_in_world(
    models: Sequence[Recommender], test: OnlineTest, names: Sequence[str]
) -> Evaluation:
    result = Evaluation(model=models[0].card.model, references=reference_returns(test))
    return _filled(result, [score_in_world(model, test) for model in models], names)


def evaluate_on_log(
    models: Sequence[Model],
    log: Log,
    names: Sequence[str],
    stream: bool,
    explore: float,
    options: FitOptions,
) -> Evaluation:
    """The queries are the events that no model holds. The rest is history."""
    held = [
        model.holds(log) if isinstance(model, Predictor) else _holds(model, log) for model in models
    ]
    asked = ~np.any(held, 0)
    if not asked.any():
        raise LongplayError(
            f"The model already holds every event of {log.name}, so none is left to test on. "
            "Give newer events, or use `longplay compare`, which holds some out."
        )
    if not asked.all():
        logger.warning(
            f"{(~asked).sum():,} events that a model already holds are used as history only."
        )
    results, draws = [Evaluation(model=model.card.model) for model in models], []
    for model, own, result in zip(models, held, results, strict=True):
        if isinstance(model, Predictor):
            draws.append(
                _score_predictor(model, log.events.filter(asked), stream, options.seed, result)
            )
        else:
            given = log.events.with_columns(
                part=np.where(asked, NEW, TEST).astype(np.uint8)
            ).filter(~own)
            draws.append(
                _score_policy(model, replace(log, events=given), names, explore, options, result)
            )
    return _filled(results[0], draws, names)


def _filled(
    result: Evaluation, draws: Sequence[Mapping[str, Draws]], names: Sequence[str]
) -> Evaluation:
    result.metrics = estimates(draws[0], names)
    if len(draws) > 1:
        result.against = estimates(draws[1], names)
        result.differences = {
            name: (draws[0][name] - draws[1][name]).estimate() for name in result.metrics
        }
    return result


def _holds(model: Recommender, log: Log) -> np.ndarray:
    if model.card.rules.feedback.kind != "none" and not log.has("feedback"):
        raise LongplayError(f"{log.name} has no feedback column, as the training log had.")
    if model.shares_users_with(log):
        return already_held(
            stored_events(model.events, log.events), log.events, ["user", "item", "time"]
        ).to_numpy()
    if log.has("time") and model.events.time is not None:
        everything = model.events.decode(np.arange(len(model.events.users)))
        return already_held(everything, log.events, ["item", "time"]).to_numpy()
    return np.zeros(len(log), bool)


def _score_predictor(
    model: Predictor, new: pl.DataFrame, stream: bool, seed: int, result: Evaluation
) -> dict[str, Draws]:
    protocol = "stream" if stream else "frozen"
    draws, profile = RatingTest(model.ledger, new, seed).score(model, protocol)
    result.protocols[protocol] = with_groups(profile, draws, protocol)
    return {name: draws[f"{protocol}/all/{name}"] for name in ("rmse", "mae")}


def _score_policy(
    model: Recommender,
    log: Log,
    names: Sequence[str],
    explore: float,
    options: FitOptions,
    result: Evaluation,
) -> dict[str, Draws]:
    shared, rules = model.shares_users_with(log), model.card.rules
    events = join_log(
        stored_events(model.events, log.events.head(len(log) * shared)),
        log.events,
        model.events.items,
    )
    if log.zero_is_ignored:
        rules = rules.model_copy(
            update={"feedback": rules.feedback.model_copy(update={"zero_is_ignored": True})}
        )
    trajectories = Trajectories.of(
        events, rules, model.user_indices(events.users.ids, shared), np.ones(len(events), bool)
    )
    held = HeldOut(trajectories, np.flatnonzero(events.part == NEW))
    test = OfflineTest(held, model.domain, options.seed)
    draws, result.held_out = test.score(model.policy, names), test.summary()
    if estimated := [name for name in names if name in ESTIMATED]:
        arena = Arena(_own_events(model), options.seed)
        if not (
            set(estimated) <= {"ips", "snips"}
            and log.has("propensity")
            and not log.events["propensity"].has_nulls()
        ):
            arena.fit_twin(options)
            if not arena.twin:
                return draws | dict.fromkeys(
                    estimated, Draws(reason="The model holds too few events to learn a twin from.")
                )
        judge = Judge(model.domain, arena.dataset.held_out(VALID), held, arena.twin, options.seed)
        candidate = Candidate(
            model.policy,
            model.selector(seed=options.seed),
            explore,
            endless=rules.episode == "user",
        )
        judgement = judge.judge(candidate, estimated)
        draws, result.support = draws | judgement.metrics, judgement.support
    return draws


def _own_events(model: Recommender) -> Dataset:
    """What the model stores, with the latest tenth set aside to calibrate a twin on."""
    events = model.events.keep(model.events.item < model.card.n_items)
    offsets, user = events.offsets, events.user
    progress = (
        (np.arange(len(events)) - offsets[user]) / np.diff(offsets)[user]
        if events.time is None
        else events.time
    )
    part = np.where(progress > np.quantile(progress, 0.9), VALID, TRAIN).astype(np.uint8)
    return Dataset(replace(events, part=part), model.domain)
