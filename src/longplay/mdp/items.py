"""What is known of each item apart from its events."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from scipy import sparse

from longplay.datasets.catalogue import Catalogue
from longplay.datasets.ids import IdMap
from longplay.datasets.item_columns import no_columns, pack_columns, unpack_columns
from longplay.datasets.labels import ALWAYS, Labels
from longplay.datasets.log import Log
from longplay.storage.model_file import Arrays, pack_text, unpack_text

_MOST_LABELS = 24


@dataclass(frozen=True)
class ItemInfo:
    #: The last this many items have no training event: they come from the item table alone.
    n_cold: int = 0
    titles: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    #: The names of the features and tags.
    names: pl.Series = field(default_factory=lambda: pl.Series(dtype=pl.String))
    #: (items, up to 24) each item's strongest labels, and their TF-IDF weights, of length 1.
    #: Padding has a weight of 0. Without labels there are no columns.
    labels: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int32))
    weights: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    #: `Catalogue.cells`, which rules on lists read. Its rows are not in the items' order.
    cells: pl.DataFrame = field(default_factory=no_columns)

    @classmethod
    def of(cls, labels: Labels, items: IdMap, n_cold: int, until: int | None) -> ItemInfo:
        """From the labels given up to `until`."""
        if labels.rows.is_empty() and labels.titles.is_empty():
            return cls()
        rows = labels.rows if until is None else labels.rows.filter(pl.col("time") <= until)
        rows = rows.with_columns(item=items.indices(rows["item"])).filter(pl.col("item") >= 0)
        weight = pl.col("weight")
        rows = (
            rows.group_by("item", "label")
            .agg(weight.sum().clip(0).sqrt())
            .with_columns(weight * (len(items) / pl.len().over("label")).log1p())
            .sort(["item", "weight", "label"], descending=[False, True, False])
            .with_columns(slot=pl.int_range(pl.len()).over("item"))
            .filter(pl.col("slot") < _MOST_LABELS, weight > 0)
            .with_columns(weight / (weight**2).sum().over("item").sqrt())
        )
        place = rows["item"].to_numpy(), rows["slot"].to_numpy()
        shape = len(items), place[1].max(initial=-1) + 1
        index, weights = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        index[place], weights[place] = rows["label"], rows["weight"]
        titles = labels.titles["title"]
        if len(titles):
            titles = items.ids.replace_strict(labels.titles["item"], titles, default=None)
        return cls(n_cold, titles, labels.names.ids, index, weights, labels.cells)

    def updated(self, items: IdMap, n_old: int, catalogue: Catalogue) -> ItemInfo:
        """For `items`, the first `n_old` of which are this one's, as `catalogue` describes them.

        Labels keep their indices, and an item whose labels are the same keeps their weights.
        """
        given = Labels.of(Log(pl.DataFrame(), catalogue=catalogue), None)
        names = IdMap(self.names).extended(given.names.ids)
        rows = catalogue.features.select(
            "item", label=names.indices(catalogue.features["name"]), weight=1.0, time=ALWAYS
        )
        labels = replace(given, names=names, rows=rows.filter(pl.col("label") >= 0))
        new = ItemInfo.of(labels, items, self.n_cold + len(items) - n_old, None)
        if not self.has_labels:
            return new
        width = max(self.labels.shape[1], new.labels.shape[1])
        old_labels, old_weights, index, weights = (
            np.pad(part, ((0, len(items) - len(part)), (0, width - part.shape[1])))
            for part in (self.labels, self.weights, new.labels, new.weights)
        )
        before = np.sort(np.where(old_weights > 0, old_labels, -1))
        same = (before == np.sort(np.where(weights > 0, index, -1))).all(1)
        index[same], weights[same] = old_labels[same], old_weights[same]
        return replace(new, labels=index, weights=weights)

    @property
    def has_labels(self) -> bool:
        return self.labels.size > 0

    def matrix(self, n_items: int) -> sparse.csr_array:
        """(items, labels) weights."""
        item, slot = np.nonzero(self.weights)
        entries = self.weights[item, slot], (item, self.labels[item, slot])
        return sparse.csr_array(entries, (n_items, len(self.names)))

    def titles_of(self, items: np.ndarray) -> list[str | None]:
        return self.titles.gather(items).to_list() if len(self.titles) else [None] * len(items)

    def to_arrays(self) -> Arrays:
        text = {"titles": pack_text(self.titles), "names": pack_text(self.names)}
        labels = {"labels": self.labels, "weights": self.weights}
        return (
            text | labels | {"n_cold": np.array([self.n_cold]), "cells": pack_columns(self.cells)}
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ItemInfo:
        text = unpack_text(arrays["titles"]), unpack_text(arrays["names"])
        cells = unpack_columns(arrays.get("cells"))
        return cls(int(arrays["n_cold"][0]), *text, arrays["labels"], arrays["weights"], cells)
