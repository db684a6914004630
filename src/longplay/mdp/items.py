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
from longplay.mdp.item_text import ItemText
from longplay.mdp.words import as_matrix, padded, strongest
from longplay.storage.model_file import Arrays, nested, pack_text, section, unpack_text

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
    text: ItemText = field(default_factory=ItemText)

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
        )
        index, weights = padded(strongest(rows, _MOST_LABELS), len(items))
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
        new = replace(new, text=self.text.updated(items.ids, catalogue))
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
        return as_matrix(self.labels, self.weights, n_items, len(self.names))

    @property
    def is_described(self) -> bool:
        return self.has_labels or self.text.describes

    def titles_of(self, items: np.ndarray) -> list[str | None]:
        return self.titles.gather(items).to_list() if len(self.titles) else [None] * len(items)

    def to_arrays(self) -> Arrays:
        text = {"titles": pack_text(self.titles), "names": pack_text(self.names)}
        labels = {"labels": self.labels, "weights": self.weights}
        rest = {"n_cold": np.array([self.n_cold]), "cells": pack_columns(self.cells)}
        return text | labels | rest | nested("text", self.text.to_arrays())

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> ItemInfo:
        text = unpack_text(arrays["titles"]), unpack_text(arrays["names"])
        cells = unpack_columns(arrays.get("cells"))
        labels, own_text = (arrays["labels"], arrays["weights"]), section("text", arrays)
        return cls(int(arrays["n_cold"][0]), *text, *labels, cells, ItemText.from_arrays(own_text))
