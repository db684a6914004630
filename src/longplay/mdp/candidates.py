"""Lists of candidates in integers, and the ranker that scored them as a policy."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from longplay.datasets.candidates import CandidateTable
from longplay.datasets.ids import IdMap
from longplay.errors import LongplayError
from longplay.mdp.histories import Histories, offsets_of, ranges

_NO_SCORE = np.float32(-1e30)


@dataclass(frozen=True)
class CandidateLists:
    """List `n` has the distinct items `item[offsets[n]:offsets[n + 1]]`, in ascending order."""

    offsets: np.ndarray
    item: np.ndarray
    score: np.ndarray | None = None
    #: The list of each user, unless lists are by slate.
    users: IdMap | None = None

    @classmethod
    def of(cls, table: CandidateTable, items: IdMap, n_known: int) -> CandidateLists:
        """Candidates outside `items` are numbered after them. A model knows the first `n_known`."""
        rows = table.rows
        item = items.numbers(rows["item"])
        if not (item < n_known).any():
            raise LongplayError(
                f"No item of the candidates is known: {table.name} has {rows['item'][0]!r}, and the "
                f"log has {items.ids[0]!r}. Ids are text, so they must be written alike."
            )
        keys, first = np.unique(rows["list"].to_numpy().astype(np.int64) << 32 | item, True)
        score = None
        if "score" in rows:  # by rank, since scores that differ may be one number in 32 bits
            ranks = rows.select(pl.col("score").rank("dense").over("list")).to_series()
            score = ranks.fill_null(0).to_numpy().astype(np.float32)[first]
        users = None if table.by_slate else IdMap(table.lists["user"])
        return cls(offsets_of(np.bincount(keys >> 32)), item[first], score, users)

    @property
    def width(self) -> int:
        return int(np.diff(self.offsets).max())

    def padded(self, lists: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(lists, the longest's length) items, or `values`, padded with -1. List -1 is empty."""
        begin, end = (self.offsets[lists + side] * (lists >= 0) for side in (0, 1))
        filled = np.arange(max((end - begin).max(initial=0), 1)) < (end - begin)[:, None]
        values = self.item if values is None else values
        out = np.full(filled.shape, -1, values.dtype)
        out[filled] = values[ranges(begin, end)]
        return out


class Current:
    """The ranker that runs now, known by the scores that it gave. Its state is its list."""

    def __init__(self, candidate_lists: CandidateLists) -> None:
        assert candidate_lists.score is not None
        #: It may rank items that no model knows yet.
        self.n_items = int(candidate_lists.item.max()) + 1
        sizes = np.diff(candidate_lists.offsets)
        lists = np.repeat(np.arange(len(sizes)), sizes)
        self.keys, self.values = lists << 32 | candidate_lists.item, candidate_lists.score

    def start(self, histories: Histories) -> np.ndarray:
        return np.full(len(histories), -1) if histories.list_id is None else histories.list_id

    def scores(self, state: np.ndarray) -> np.ndarray:
        return self.scores_at(state, np.arange(self.n_items)[None])

    def scores_at(self, state: np.ndarray, items: np.ndarray) -> np.ndarray:
        keys = state.astype(np.int64)[:, None] << 32 | items
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], _NO_SCORE)

    def observe(self, state: np.ndarray, items: np.ndarray, feedback: np.ndarray) -> np.ndarray:
        return state
