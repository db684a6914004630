"""Items' features and tags in integers, in the order in which they became known."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.datasets.item_columns import no_columns
from longplay.datasets.log import Log

ALWAYS = np.iinfo(np.int64).min  # the time of what has none
MOST_TAGS = 1127
_MOST_FEATURES = 2000
_MOST_PER_ITEM = 32  # of a genome, which gives every item every tag
_SHARED: dict[Any, Any] = {
    "item": pl.String,
    "user": pl.String,
    "weight": pl.Float32,
    "time": pl.Int64,
}
_GIVEN = _SHARED | {"name": pl.String}


@dataclass(frozen=True)
class Labels:
    """One row for each time that an item got a label: a feature from the item table, or a tag."""

    #: The first `n_features` names are features, and the rest tags.
    names: IdMap
    n_features: int
    #: `item`, `user` (both raw ids), `label`, `weight`, `time`.
    rows: pl.DataFrame
    #: `item`, `title`.
    titles: pl.DataFrame
    #: False if tags without times meet a log with them: they may come from later.
    causal: bool = True
    #: `Catalogue.cells`.
    cells: pl.DataFrame = field(default_factory=no_columns)

    @classmethod
    def of(cls, log: Log, until: int | None, most_tags: int = MOST_TAGS) -> Labels:
        """The log's labels. Only tags from before `until` decide which are the most used."""
        features = tags = pl.DataFrame(schema=_GIVEN)
        titles = pl.DataFrame(schema={"item": pl.String, "title": pl.String})
        if not log.catalogue and log.tags is None:
            return cls(IdMap(), 0, pl.DataFrame(schema=_SHARED | {"label": pl.Int32}), titles)
        if log.catalogue:
            titles = log.catalogue.titles
            features = log.catalogue.features.with_columns(user=None, weight=1.0, time=ALWAYS)
        if log.tags is not None:
            time = pl.col("time").fill_null(ALWAYS) if log.has("time") else ALWAYS
            rank = pl.col("weight").rank("ordinal", descending=True).over("item")
            tags = log.tags.filter((rank <= _MOST_PER_ITEM) | (pl.col("weight") == 1))
            tags = tags.with_columns(name="tag: " + pl.col("tag"), time=time)
        past = tags if until is None else tags.filter(pl.col("time") <= until)
        feature_names = most_used(features["name"], _MOST_FEATURES)
        names = IdMap(feature_names).extended(most_used(past["name"], most_tags))
        rows = pl.concat([part.select(*_GIVEN).cast(_GIVEN) for part in (features, tags)])
        rows = rows.with_columns(label=names.indices(rows["name"])).drop("name")
        rows = rows.filter(pl.col("label") >= 0).sort("time", maintain_order=True)
        causal = not (log.has("time") and (tags["time"] == ALWAYS).any())
        cells = log.catalogue.cells if log.catalogue else no_columns()
        return cls(names, len(feature_names), rows, titles, causal, cells)


def tags_until(log: Log, until: int | None) -> pl.DataFrame | None:
    if log.tags is None or until is None:
        return log.tags
    return log.tags.filter(pl.col("time").fill_null(ALWAYS) <= until)


def most_used(names: pl.Series, most: int) -> pl.Series:
    counts = names.alias("name").value_counts(name="count")
    return counts.sort(["count", "name"], descending=[True, False])["name"].head(most)
