"""Find a few candidates in a large catalogue, so that only they need be scored.

A policy's score is close to linear in its items' features. So a user's query is the least-squares
fit to their exact scores of a few anchor items, as in annCUR (Yadav et al., 2022). Faiss finds the
items with the largest dot products, in an inverted file.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from longplay.mdp.candidates import CandidateLists
from longplay.mdp.histories import Histories, offsets_of
from longplay.mdp.policy import Policy, ScoresCandidates, State, batches
from longplay.selection.selector import Lists, Selector
from longplay.storage.model_file import Arrays

_ANCHORS = 4  # for each feature
_DEPTH = 25  # candidates for each cell that is searched
_RECENT = 50  # events whose items are candidates too, since a network scores repeats apart
_SMALL_SHARE = 1 / 50  # of the allowed items: with more candidates than that, all are scored
_TRAINED_PER_CELL, _ITERATIONS = 64, 6


@runtime_checkable
class Retrievable(Policy, ScoresCandidates, Protocol):
    """A policy whose scores follow from features of the items."""

    def item_features(self) -> np.ndarray:
        """(items, features), such as embeddings and biases."""


@dataclass(frozen=True)
class Retriever:
    policy: Retrievable
    #: (cells, features), and each item's cell.
    centroids: np.ndarray
    cell: np.ndarray
    #: How many cells a query searches.
    probes: int = 4

    @classmethod
    def of(cls, policy: Retrievable) -> Retriever:
        import faiss

        features = policy.item_features()
        clusters = faiss.Kmeans(
            features.shape[1],
            int(len(features) ** 0.5),
            niter=_ITERATIONS,
            min_points_per_centroid=1,
            max_points_per_centroid=_TRAINED_PER_CELL,
        )
        clusters.train(features)
        assert clusters.centroids is not None
        return cls(policy, clusters.centroids, clusters.assign(features)[1].astype(np.int32))

    @classmethod
    def from_arrays(cls, policy: Any, arrays: Arrays) -> Retriever:
        return cls(policy, arrays["centroids"], arrays["cell"], int(arrays["probes"][0]))

    def to_arrays(self) -> Arrays:
        return {"centroids": self.centroids, "cell": self.cell, "probes": np.array([self.probes])}

    def next_lists(
        self, selector: Selector, seen: Histories, histories: Histories, k: int, keys: np.ndarray
    ) -> Iterator[Lists]:
        """As the selector's own. A row with too few candidates that it may show is scored exactly."""
        allowed, policy = selector.allowed, self.policy
        reach = math.prod(rule.reach for rule in selector.rules)
        depth = (_DEPTH * self.probes + 5 * k) * reach
        n_allowed = selector.n_items if allowed is None else np.count_nonzero(allowed)
        if selector.candidate_lists or depth > _SMALL_SHARE * n_allowed:
            yield from selector.next_lists(policy, seen, histories, k, keys)
            return
        probes = self.probes * max(depth / (_DEPTH * self.probes + 50), 1)
        probes = min(probes * selector.n_items / n_allowed, len(self.centroids))
        for rows in batches(len(seen), 16 * (int(depth) + _RECENT)):
            state, group = policy.start(seen[rows]), histories[rows]
            found = self._search(state, len(group), int(depth), math.ceil(probes), allowed)
            among = replace(selector, candidate_lists=_with_recent(found, seen[rows]))
            choices = among.choices(replace(group, list_id=np.arange(len(group))))
            lists = among.lists(choices.scores(policy, state), choices, k, keys[rows])
            few = (~choices.barred).sum(1) < 3 * k * reach
            short = np.flatnonzero(few | (lists.items[:, -1] < 0))
            if len(short):
                again = seen[rows][short], group[short], k, keys[rows][short]
                exact = Lists.joined(selector.next_lists(policy, *again))
                for part, better in zip(lists, exact, strict=True):
                    part[short] = better
            yield lists

    def _search(
        self, state: State, rows: int, n: int, probes: int, allowed: np.ndarray | None
    ) -> np.ndarray:
        """(rows, n) of the `allowed` items, padded with -1."""
        import faiss

        index, anchors, solver = self._prepared
        scores = self.policy.scores_at(state, np.broadcast_to(anchors, (rows, len(anchors))))
        queries = np.nan_to_num(scores, posinf=0, neginf=0) @ solver
        options = faiss.SearchParametersIVF()
        options.nprobe = probes
        if allowed is not None:
            bits = np.packbits(allowed, bitorder="little")
            # Faiss holds only pointers, so both names must last until the search is done.
            chosen = faiss.IDSelectorBitmap(len(bits), faiss.swig_ptr(bits))
            options.sel = chosen
        return index.search(queries, n, params=options)[1].astype(np.int32)

    @cached_property
    def _prepared(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """The index; the anchors; and the (anchors, features) map from their scores to a query."""
        import faiss
        from faiss.contrib.ivf_tools import add_preassigned

        features = self.policy.item_features()
        (n_items, width), cells = features.shape, faiss.IndexFlatIP(features.shape[1])
        cells.add(self.centroids)
        index = faiss.IndexIVFFlat(cells, width, len(self.centroids), faiss.METRIC_INNER_PRODUCT)
        add_preassigned(index, features, self.cell.astype(np.int64))
        anchors = np.random.default_rng(0).permutation(n_items)[: _ANCHORS * width]
        centred = features[anchors] - features[anchors].mean(0)
        return index, anchors, np.linalg.pinv(centred.astype(float), 1e-4).T.astype(np.float32)


def _with_recent(found: np.ndarray, seen: Histories) -> CandidateLists:
    """One list for each row: its `found` items, and those of its latest events."""
    recent = np.arange(len(seen.item)) >= seen.offsets[1:][seen.row] - _RECENT
    row = np.concatenate([np.nonzero(found >= 0)[0], seen.row[recent]]).astype(np.int64)
    pairs = np.unique(row << 32 | np.concatenate([found[found >= 0], seen.item[recent]]))
    offsets = offsets_of(np.bincount(pairs >> 32, minlength=len(found)))
    return CandidateLists(offsets, pairs.astype(np.int32))
