"""Predict ratings."""

from typing import Any

import polars as pl

from longplay.api.outputs import written
from longplay.datasets.files.output import PathLike, check_target
from longplay.datasets.files.sources import Source
from longplay.datasets.log_reader import reading_of
from longplay.errors import logger
from longplay.model.predictor import Predictor
from longplay.tasks import Model, find_task, load


def predict(
    file: PathLike | Model,
    pairs: Source,
    *,
    stream: bool = False,
    rounded: bool = False,
    out: PathLike | None = None,
    model: str | None = None,
    device: str = "auto",
    **reading: Any,
) -> pl.DataFrame:
    """A rating model's `predict`."""
    if out:
        check_target(out, file, pairs)
    fitted = load(file, model=model, device=device)
    find_task(fitted.card.task).accept(predict=True)
    assert isinstance(fitted, Predictor)
    given = fitted.read(pairs, reading_of(**reading), without=[] if stream else ["feedback"])
    found = fitted.predict(given, stream=stream, rounded=rounded)
    for side, known in (("user", fitted.rating_log.users), ("item", fitted.rating_log.items)):
        if len(new := found[side].filter(known.indices(found[side]) < 0)):
            logger.warning(
                f"In {len(new):,} pairs the {side} is new to the model, as {new[0]!r} is."
            )
    return written(found, out)
