"""Test a fitted model on a log's new events, after what it stores of their users."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from longplay.datasets.attributes import updated
from longplay.datasets.candidates import CandidateTable
from longplay.datasets.log import Log
from longplay.datasets.splits import TEST, TRAIN, VALID
from longplay.errors import LongplayError, logger
from longplay.evaluation.estimators.names import ESTIMATORS
from longplay.evaluation.evaluator import Evaluator
from longplay.evaluation.metrics.names import with_parts
from longplay.evaluation.replay import Replay
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.context import with_codes
from longplay.mdp.dataset import Dataset
from longplay.mdp.events import Events
from longplay.mdp.fit import HeldOut
from longplay.mdp.trajectories import Trajectories
from longplay.model.event_merge import NEW, join_log
from longplay.model.recommender import Recommender


def held_by_none(held: Sequence[np.ndarray], log: Log) -> np.ndarray:
    """Which events are left to test on, given those that each model holds."""
    new = ~np.any(held, 0)
    if not new.any():
        raise LongplayError(
            f"The model already holds every event of {log.name}, so none is left to test on. "
            "Give newer events, or use `longplay compare`, which holds some out."
        )
    if old := (~new).sum():
        logger.warning(f"{old:,} events that a model already holds are used as history only.")
    return new


def events_held(model: Recommender, log: Log) -> np.ndarray:
    if model.card.rules.feedback.kind != "none" and not log.has("feedback"):
        raise LongplayError(f"{log.name} has no feedback column, as the training log had.")
    return model.users.hold(log)


def evaluator_after(
    model: Recommender,
    log: Log,
    held: np.ndarray,
    new: np.ndarray,
    metrics: list[str],
    candidates: CandidateTable | None,
    seed: int,
) -> tuple[Evaluator, list[str]]:
    """One that tests on the `new` events; and `metrics`, with the goal's parts that the log has."""
    rules = model.card.rules
    goal = rules.goal if set(rules.goal) <= set(log.goal) else ()
    frame = log.events.with_columns(part=np.where(new, NEW, TEST).astype(np.uint8)).filter(~held)
    frame = with_codes(frame, rules.context_features, updated(model.attributes, log.attributes))
    frame = frame.with_columns(candidates.lists_of(frame)) if candidates else frame
    shared = model.users.shared_with(log)
    events = join_log(model.events, frame, shared, goal)
    if log.zero_is_ignored:
        feedback = rules.feedback.model_copy(update={"zero_is_ignored": True})
        rules = rules.model_copy(update={"feedback": feedback})
    known = np.where(shared, model.domain.known(model.user_ids.indices(events.users.ids)), -1)
    trajectories = Trajectories.of(events, rules, known, np.ones(len(events), bool))
    tested = HeldOut(trajectories, np.flatnonzero(events.part == NEW))
    lists = CandidateLists.of(candidates, events.items, model.card.n_items) if candidates else None
    past = _for_estimators(model, lists) if ESTIMATORS.keys() & metrics else model.events
    dataset = Dataset(past, model.domain, candidate_lists=lists)
    evaluator = Evaluator(dataset, seed, new_events=tested, new_times=events.time)
    if log.traffic and log.has("time") and not candidates:
        rows = _decision_rows(frame.filter(part=NEW), events, log.traffic.decisions)
        evaluator.replay = Replay(model, log.traffic.decisions, rows, log.traffic.item_changes)
    if candidates and not evaluator.on_test.candidate_lists:
        raise LongplayError(f"{candidates.name} has no list for any event that is tested.")
    return evaluator, with_parts(metrics, goal)


def _decision_rows(tested: pl.DataFrame, events: Events, decisions: pl.DataFrame) -> np.ndarray:
    """For each of `events`, the row of the decision that it is tested on, or -1."""
    keys, rows = ["user", "time"], np.full(len(events), -1)
    numbered = decisions.select(keys).with_row_index().unique(keys)
    found = tested.select(keys).join(numbered, keys, "left", maintain_order="left")
    by_user = np.argsort(events.users.indices(tested["user"]), kind="stable")
    rows[events.part == NEW] = found["index"].cast(pl.Int64).fill_null(-1).to_numpy()[by_user]
    return rows


def _for_estimators(model: Recommender, lists: CandidateLists | None) -> Events:
    """What the model stores, with the latest tenth set aside to test a twin on."""
    events = model.events.keep(model.events.item < model.card.n_items)
    offsets, user, progress = events.offsets, events.user, events.time
    if lists and lists.users is not None:
        events = replace(events, list_ids=lists.users.indices(events.users.ids)[user])
    if progress is None:
        index = np.arange(len(events))
        first = index if events.leads is None else np.maximum.accumulate(index * events.leads)
        progress = (first - offsets[user]) / np.diff(offsets)[user]
    part = np.where(progress > np.quantile(progress, 0.9), VALID, TRAIN).astype(np.uint8)
    return replace(events, part=part)
