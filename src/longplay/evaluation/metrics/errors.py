"""Errors of predicted ratings."""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel

from longplay.evaluation.metrics.intervals import Draws, Resampler

WINDOW = 32


class Windows(BaseModel):
    """RMSE over each 32 consecutive ratings, as Zhao et al. (2021) report it."""

    min: float
    median: float
    max: float
    mean: float


def error_metrics(errors: np.ndarray, users: np.ndarray, resampler: Resampler) -> dict[str, Draws]:
    """
    >>> users = np.array([0, 1])
    >>> {name: d.value for name, d in error_metrics(np.array([1, -7]), users, Resampler(users)).items()}
    {'rmse': 5.0, 'mae': 4.0}
    """
    squared, absolute = (
        resampler.ratio(
            users, sizes, bounds=(0, np.inf), if_empty="No test record is in this group."
        )
        for sizes in (errors**2, np.abs(errors))
    )
    return {
        "rmse": replace(squared, value=squared.value**0.5, replicates=squared.replicates**0.5),
        "mae": absolute,
    }


def window_figures(errors: np.ndarray) -> Windows:
    size = min(WINDOW, len(errors))
    rmse = np.sqrt((errors[: len(errors) // size * size].reshape(-1, size) ** 2).mean(1))
    return Windows(min=rmse.min(), median=np.median(rmse), max=rmse.max(), mean=rmse.mean())
