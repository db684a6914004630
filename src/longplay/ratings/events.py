"""Ratings and labels in time order, as integer arrays, and what a rating model must do with them."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl
from pydantic import BaseModel

from longplay.classic.matrix import Rows
from longplay.datasets.columns.scales import Histogram
from longplay.datasets.ids import IdMap
from longplay.datasets.labels import Labels
from longplay.mdp.fit import Fit, FitOptions
from longplay.mdp.histories import Histories
from longplay.storage.model_file import Arrays


@dataclass(frozen=True)
class RatingEvents:
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray
    time: np.ndarray  # all 0 in a log without times

    @classmethod
    def encode(cls, frame: pl.DataFrame, users: IdMap, items: IdMap) -> RatingEvents:
        def column(name: str, dtype: type) -> np.ndarray:
            if name not in frame:
                return np.zeros(len(frame), dtype)
            return frame[name].fill_null(0).to_numpy().astype(dtype)

        ids = users.indices(frame["user"]), items.indices(frame["item"])
        return cls(*ids, column("feedback", np.float32), column("time", np.int64))

    def __len__(self) -> int:
        return len(self.user)

    def __getitem__(self, index: Any) -> RatingEvents:
        return RatingEvents(*(values[index] for values in vars(self).values()))

    def __add__(self, other: RatingEvents) -> RatingEvents:
        return RatingEvents(*map(np.append, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True)
class LabelEvents:
    """The rows of `Labels`, with ids as indices."""

    user: np.ndarray  # -1 for a feature, or an unknown user
    item: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    time: np.ndarray

    @classmethod
    def encode(cls, labels: Labels, users: IdMap, items: IdMap) -> LabelEvents:
        rows = labels.rows
        columns = (rows[name].to_numpy(writable=True) for name in ("label", "weight", "time"))
        return cls(users.indices(rows["user"]), items.indices(rows["item"]), *columns)

    def __getitem__(self, index: Any) -> LabelEvents:
        return LabelEvents(*(values[index] for values in vars(self).values()))


@dataclass(frozen=True)
class RatingData:
    """All that a rating model has been told. Its parameters are functions of this."""

    events: RatingEvents
    label_events: LabelEvents
    n_features: int
    #: Sizes of the id maps, which may reach past the ratings.
    n_users: int
    n_items: int

    def histories(self) -> Histories:
        """Each user's rated items."""
        rows = Rows.of(self.events.user, self.events.item, self.events.rating, self.n_users)
        starts = np.zeros(len(rows.column), bool)
        return Histories(
            np.arange(self.n_users), rows.offsets, rows.counts > 0, rows.column, rows.value, starts
        )


class Scale(BaseModel, frozen=True):
    """The training ratings' range, step, mean and spread."""

    low: float
    high: float
    #: 0 where ratings are continuous.
    step: float
    mean: float
    spread: float

    @classmethod
    def of(cls, ratings: np.ndarray) -> Scale:
        histogram = Histogram.of(ratings)
        return cls(
            low=round(histogram.low, 6),
            high=round(histogram.high, 6),
            step=histogram.step,
            mean=ratings.mean(dtype=float),
            spread=ratings.std(dtype=float) or 1,
        )

    def levels(self) -> np.ndarray:
        """The steps, or 21 even ones on a continuous scale."""
        count = round((self.high - self.low) / self.step) + 1 if self.step else 21
        return np.linspace(self.low, self.high, count)

    def fitted(self, predictions: np.ndarray, rounded: bool = False) -> np.ndarray:
        """
        >>> Scale.of(np.array([1, 1.5, 5])).fitted(np.array([0.2, 3.3]), rounded=True).tolist()
        [1.0, 3.5]
        """
        if rounded and self.step:
            predictions = self.low + np.round((predictions - self.low) / self.step) * self.step
        return predictions.astype(float).clip(self.low, self.high)


class RatingModel(Protocol):
    """Built as `cls(config, scale)`. Users and items past those that it was fitted on are new."""

    #: Whether it takes in ratings without being fitted again.
    online: bool

    def fit(self, data: RatingData, options: FitOptions) -> Fit | None: ...

    def predict(self, data: RatingData, pairs: RatingEvents, stream: bool) -> np.ndarray:
        """Predict `pairs`, which are in time order, and stay unchanged.

        With `stream`, each rating is used for the pairs after it. Without, none is looked at.
        """

    def observe(self, data: RatingData, new: RatingEvents) -> None:
        """Take in `new`, which `data` does not yet hold."""

    def to_arrays(self) -> Arrays: ...

    def load_arrays(self, arrays: Arrays) -> None: ...


def padded(array: np.ndarray, rows: int, value: float = 0) -> np.ndarray:
    """A copy with at least `rows` rows."""
    extra = np.full((max(rows - len(array), 0), *array.shape[1:]), value, array.dtype)
    return np.concatenate([array, extra])
