"""Estimates for a policy that is only a table: each item's chance in each position."""

from dataclasses import dataclass

import numpy as np

from longplay.evaluation.estimators.per_step import WeightedSteps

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


def table_steps(rows: PolicyRows) -> WeightedSteps:
    tables, fold = feedback_tables(rows)
    return WeightedSteps(
        rows.unit,
        rows.feedback,
        rows.chances[rows.item, rows.position] / rows.propensity,
        tables[fold, rows.item, rows.position],
        (tables * rows.chances).sum(1)[fold, rows.position],
    )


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
