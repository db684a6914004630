"""Estimates for a policy that is only a table: each item's chance in each position."""

import numpy as np

from longplay.estimators.per_step import Steps

_FOLDS = 3
_PRIOR_ROWS = 200


def table_steps(
    chances: np.ndarray,
    item: np.ndarray,
    position: np.ndarray,
    feedback: np.ndarray,
    propensity: np.ndarray,
    unit: np.ndarray,
) -> Steps:
    """`chances` are (items, positions). Each unit's feedback is modelled from the other folds'."""
    tables = feedback_tables(chances.shape, item, position, feedback, fold := unit % _FOLDS)
    return Steps(
        unit,
        feedback,
        chances[item, position] / propensity,
        tables[fold, item, position],
        (tables * chances).sum(1)[fold, position],
    )


def feedback_tables(
    shape: tuple[int, ...],
    item: np.ndarray,
    position: np.ndarray,
    feedback: np.ndarray,
    fold: np.ndarray,
) -> np.ndarray:
    """(folds, items, positions): the mean, plus a shrunken effect for the item and the position."""
    tables = np.zeros((_FOLDS, *shape))
    for index, table in enumerate(tables):
        rest = fold != index
        mean = feedback[rest].mean() if rest.any() else 0.0
        by_item, by_position = (
            np.bincount(keys[rest], feedback[rest] - mean, size)
            / (np.bincount(keys[rest], minlength=size) + _PRIOR_ROWS)
            for keys, size in zip((item, position), shape, strict=True)
        )
        table[:] = mean + by_item[:, None] + by_position
    return tables
