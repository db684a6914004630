"""Estimate the feedback of a policy that is given as a table, or as a log of its own."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.errors import LongplayError
from longplay.evaluation.estimators.per_step import WeightedSteps
from longplay.evaluation.estimators.support import Support, draws_evenly, supported_estimates
from longplay.evaluation.metrics.intervals import Estimate, Resampler

_FOLDS = 3
_PRIOR_ROWS = 200


@dataclass(frozen=True)
class PolicyRows:
    """A policy's (items, positions) chances, and the logged rows that it is judged on."""

    chances: np.ndarray
    item: np.ndarray
    position: np.ndarray
    feedback: np.ndarray
    propensity: np.ndarray
    unit: np.ndarray


class PolicyEstimate(BaseModel):
    #: The policy's feedback per row, by each estimator, and the logger's own.
    metrics: dict[str, Estimate]
    logged: Estimate
    support: Support


def estimate_table(log: Log, policy: pl.DataFrame, seed: int) -> PolicyEstimate:
    rows = policy_rows(log, policy)
    (tables, fold), resampler = feedback_tables(rows), Resampler(rows.unit, seed)
    steps = WeightedSteps(
        rows.unit,
        rows.feedback,
        rows.chances[rows.item, rows.position] / rows.propensity,
        tables[fold, rows.item, rows.position],
        (tables * rows.chances).sum(1)[fold, rows.position],
    )
    even = draws_evenly(rows.propensity, len(rows.chances))
    draws, support = supported_estimates(steps, rows.position, even, resampler)
    return PolicyEstimate(
        metrics={name: each.estimate() for name, each in draws.items()},
        logged=resampler.ratio(steps.unit, steps.feedback).estimate(),
        support=support,
    )


def policy_rows(log: Log, policy: pl.DataFrame) -> PolicyRows:
    events = log.events.filter("recommended") if log.has("recommended") else log.events
    for role in ("feedback", "propensity"):
        if role not in events or events[role].has_nulls() or events.is_empty():
            raise LongplayError(
                f"{log.name} needs a {role} for every recommended row. Name its column with "
                f"--columns {role}=NAME. `longplay evaluate` can do without propensities."
            )
    logged, items = IdMap(events["item"]), IdMap(pl.concat([events["item"], policy["item"]]))
    if policy["item"].n_unique() + len(logged) == len(items):
        raise LongplayError(f"No item of the policy is in {log.name}. Ids must be written alike.")
    position, own = (_positions(frame) for frame in (events, policy))
    chances = np.zeros((len(items), max(position.max(), own.max()) + 1))
    np.add.at(chances, (items.indices(policy["item"]), own), policy["weight"].to_numpy())
    if "position" not in policy:
        chances[:] = chances[:, :1]
    if len(missing := np.setdiff1d(position, np.flatnonzero(chances.any(0)))):
        raise LongplayError(
            f"The policy shows nothing in position {missing[0] + 1}, as the log does."
        )
    chances /= chances.sum(0).clip(1e-300)
    feedback, propensity = (events[role].to_numpy() for role in ("feedback", "propensity"))
    unit = IdMap().meet(events["user"])[1]
    return PolicyRows(chances, items.indices(events["item"]), position, feedback, propensity, unit)


def feedback_tables(rows: PolicyRows) -> tuple[np.ndarray, np.ndarray]:
    """(folds, items, positions) feedback, each fold's from the others' rows; and each row's fold.

    The model is the mean, plus a shrunken effect for the item and one for the position.
    """
    tables, fold = np.zeros((_FOLDS, *rows.chances.shape)), rows.unit % _FOLDS
    for index, table in enumerate(tables):
        rest = fold != index
        mean = rows.feedback[rest].mean() if rest.any() else 0.0
        by_item, by_position = (
            np.bincount(keys[rest], rows.feedback[rest] - mean, size)
            / (np.bincount(keys[rest], minlength=size) + _PRIOR_ROWS)
            for keys, size in zip((rows.item, rows.position), table.shape, strict=True)
        )
        table[:] = mean + by_item[:, None] + by_position
    return tables, fold


def _positions(frame: pl.DataFrame) -> np.ndarray:
    if "position" not in frame:
        return np.zeros(len(frame), int)
    return frame["position"].fill_null(0).to_numpy().astype(int)
