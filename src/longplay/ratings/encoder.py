"""Between raw ids and the integers that rating models work on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.datasets.item_columns import pack_columns, unpack_columns
from longplay.datasets.labels import MOST_TAGS, Labels
from longplay.datasets.log import Log
from longplay.errors import LongplayError
from longplay.ratings.events import LabelEvents, RatingData, RatingEvents
from longplay.storage.model_file import (
    Arrays,
    nested,
    pack_frame,
    pack_text,
    section,
    unpack_frame,
    unpack_text,
)


@dataclass(frozen=True)
class RatingLog:
    """Every rating and label that a model holds, with its id maps."""

    users: IdMap
    items: IdMap
    events: RatingEvents
    labels: Labels

    @classmethod
    def of(cls, log: Log, most_tags: int = MOST_TAGS) -> RatingLog:
        need_ratings(log)
        if log.catalogue:
            log.catalogue.refuse_text_model()
        frame = log.events
        if not log.has("time"):  # a file's order is often by user, which no future will follow
            frame = frame[np.random.default_rng(0).permutation(len(frame))]
        labels = Labels.of(log, log.last_time, most_tags)
        users = IdMap(frame["user"])
        items = IdMap(frame["item"]).extended(labels.titles["item"]).extended(labels.rows["item"])
        return cls(users, items, RatingEvents.encode(frame, users, items), labels)

    @property
    def timed(self) -> bool:
        return bool(self.events.time[0] or self.events.time[-1])

    def data(self) -> RatingData:
        sizes = self.labels.n_features, len(self.users), len(self.items)
        return RatingData(self.events, self._label_events, *sizes)

    def meet(self, frame: pl.DataFrame) -> tuple[RatingLog, RatingEvents, np.ndarray]:
        """A log that has the ids in `frame`; its rows in time order; and where each came from."""
        last = int(self.events.time[-1])
        timed = "time" in frame and self.timed
        time = pl.col("time").fill_null(last) if timed else pl.lit(last, pl.Int64)
        frame = frame.with_columns(time=time).with_row_index().sort("time", maintain_order=True)
        users = self.users.extended(frame["user"])
        items = self.items.extended(frame["item"])
        same = users is self.users and items is self.items
        rating_log = self if same else replace(self, users=users, items=items)
        return rating_log, RatingEvents.encode(frame, users, items), frame["index"].to_numpy()

    def holding(self, new: RatingEvents) -> RatingLog:
        events = self.events + new
        return replace(self, events=events[np.argsort(events.time, kind="stable")])

    def to_arrays(self) -> Arrays:
        labels = self.labels
        maps = {"users": self.users, "items": self.items, "labels.names": labels.names}
        return (
            {name: pack_text(each.ids) for name, each in maps.items()}
            | nested("records", vars(self.events))
            | {"labels.sizes": np.array([labels.n_features, labels.causal])}
            | nested("labels.rows", pack_frame(labels.rows))
            | nested("labels.titles", pack_frame(labels.titles))
            | {"labels.cells": pack_columns(labels.cells)}
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> RatingLog:
        maps = "users", "items", "labels.names"
        users, items, names = (IdMap(unpack_text(arrays[name])) for name in maps)
        rows, titles = (unpack_frame(section(f"labels.{n}", arrays)) for n in ("rows", "titles"))
        n_features, causal = arrays["labels.sizes"].tolist()
        cells = unpack_columns(arrays.get("labels.cells"))
        labels = Labels(names, n_features, rows, titles, bool(causal), cells)
        return cls(users, items, RatingEvents(**section("records", arrays)), labels)

    @cached_property
    def _label_events(self) -> LabelEvents:
        return LabelEvents.encode(self.labels, self.users, self.items)


def need_ratings(log: Log) -> None:
    if log.zero_is_ignored:
        raise LongplayError(
            f"{log.name} is a log of decisions, where no answer counts as 0. Rating models need "
            "only real ratings: pass read_log(...).events without those rows."
        )
    if not log.has("feedback"):
        raise LongplayError(
            f"{log.name} has no ratings. Name their column: --columns feedback=NAME."
        )
