"""Score fitted models on a log or in a world, alone or in a pair."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.datasets.candidates import CandidateTable
from longplay.datasets.log import Log
from longplay.datasets.splits import TEST
from longplay.errors import LongplayError
from longplay.evaluation.estimators.per_step import Support
from longplay.evaluation.metrics.intervals import Draws, Estimate
from longplay.evaluation.metrics.names import with_parts
from longplay.evaluation.metrics.offline import HeldOutSummary
from longplay.evaluation.new_events import PolicyTest
from longplay.evaluation.online import OnlineTest
from longplay.evaluation.rating_errors import RatingTest, with_groups
from longplay.evaluation.results import ErrorProfile, estimates
from longplay.evaluation.world_scores import reference_returns, score_in_world
from longplay.mdp.candidates import CandidateLists, Current
from longplay.mdp.fit import FitOptions
from longplay.model.event_merge import NEW, already_held, stored_events
from longplay.model.loader import Model
from longplay.model.predictor import Predictor
from longplay.model.recommender import Recommender

logger = logging.getLogger("longplay")


class Evaluation(BaseModel):
    model: str
    metrics: dict[str, Estimate] = {}
    #: The other model's metrics, or else `current`'s, and this one's less those, paired.
    against: dict[str, Estimate] | None = None
    differences: dict[str, Estimate] | None = None
    #: With scored candidates: the metrics of their own order.
    current: dict[str, Estimate] | None = None
    #: In a world: the return of each of its own loggers.
    references: dict[str, Estimate] | None = None
    held_out: HeldOutSummary | None = None
    support: Support | None = None
    #: For a rating model: its errors under the protocol asked for.
    protocols: dict[str, ErrorProfile] = {}


def evaluate_in_world(
    models: Sequence[Recommender],
    test: OnlineTest,
    names: Sequence[str],
    candidates: CandidateTable | None = None,
) -> Evaluation:
    result = Evaluation(model=models[0].card.model, references=reference_returns(test))
    draws = []
    for model in models:
        candidate_lists = (
            CandidateLists.of(candidates, model.events.items, model.card.n_items)
            if candidates
            else None
        )
        draws.append(score_in_world(model, test, candidate_lists))
    if candidate_lists and candidate_lists.score is not None:
        current = score_in_world(
            replace(model, policy=Current(candidate_lists)), test, candidate_lists
        )
        result.current = estimates(current, names)
        draws += [current] * (len(draws) == 1)
    return _filled(result, draws, names)


def evaluate_on_log(
    models: Sequence[Model],
    log: Log,
    names: Sequence[str],
    stream: bool,
    explore: float,
    options: FitOptions,
    candidates: CandidateTable | None = None,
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
            test = PolicyTest(model, replace(log, events=given), candidates, options)
            names = with_parts([name for name in names if "/" not in name], test.goal)
            scores, result.support = test.score(model.policy, names, explore)
            result.held_out = test.offline.summary()
            draws.append(scores)
    if candidates and test.candidate_lists and test.candidate_lists.score is not None:
        current = test.score(Current(test.candidate_lists), names, 0.0)[0]
        results[0].current = estimates(current, names)
        draws += [current] * (len(draws) == 1)
    return _filled(results[0], draws, names)


def _filled(
    result: Evaluation, draws: Sequence[Mapping[str, Draws]], names: Sequence[str]
) -> Evaluation:
    result.metrics = estimates(draws[0], names)
    if len(draws) > 1:
        result.against = estimates(draws[1], names)
        result.differences = {
            name: (draws[0][name] - draws[1][name]).estimate()
            for name in result.metrics
            if name in draws[1]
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
    draws, profile = RatingTest(model.rating_log, new, seed).score(model, protocol)
    result.protocols[protocol] = with_groups(profile, draws, protocol)
    return {name: draws[f"{protocol}/all/{name}"] for name in ("rmse", "mae")}
