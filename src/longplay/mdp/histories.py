"""Users' events as flat integer arrays with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Histories:
    """A batch of users. Row `b` has the events `offsets[b]:offsets[b + 1]`, oldest first."""

    user: np.ndarray  # (B,) the user's index, or -1 for one the policy was not trained on
    offsets: np.ndarray  # (B + 1,)
    open: np.ndarray  # (B,) whether the next pick belongs to the last episode
    item: np.ndarray  # (N,)
    feedback: np.ndarray  # (N,) in the log's own units
    starts: np.ndarray  # (N,) whether the event starts an episode

    @classmethod
    def of(cls, items: Sequence[Sequence[int]], feedback: float = 1.0) -> "Histories":
        """Unknown users, each in the middle of one episode."""
        lengths = np.array([len(row) for row in items], np.int64)
        offsets = offsets_of(lengths)
        item = np.array([item for row in items for item in row], np.int32)
        starts = np.isin(np.arange(len(item)), offsets)
        values = np.full(len(item), feedback, np.float32)
        return cls(np.full(len(items), -1), offsets, lengths > 0, item, values, starts)

    def __len__(self) -> int:
        return len(self.user)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def row(self) -> np.ndarray:
        """(N,) the row that each event belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @cached_property
    def episode(self) -> np.ndarray:
        """(N,) each event's episode, numbered through the whole batch."""
        return np.cumsum(self.starts, dtype=np.int32) - 1

    @cached_property
    def episode_offsets(self) -> np.ndarray:
        return np.append(np.flatnonzero(self.starts), len(self.item))

    def __getitem__(self, rows: np.ndarray | slice) -> "Histories":
        return self.spans(rows, self.offsets[:-1][rows], self.offsets[1:][rows], self.open[rows])

    def before(self, events: np.ndarray) -> "Histories":
        """One row per event: all that its user did before it."""
        rows = self.row[events]
        return self.spans(rows, self.offsets[rows], events, ~self.starts[events])

    def spans(
        self, rows: np.ndarray | slice, begin: np.ndarray, end: np.ndarray, open: np.ndarray
    ) -> "Histories":
        """For each of `rows`, its events `begin:end`."""
        index, offsets = ranges(begin, end), offsets_of(end - begin)
        starts = self.starts[index]
        starts[offsets[:-1][end > begin]] = True
        item, feedback = self.item[index], self.feedback[index]
        return Histories(self.user[rows], offsets, open & (end > begin), item, feedback, starts)

    def keep(self, mask: np.ndarray) -> "Histories":
        """The same rows with only the marked events. Episodes keep their bounds."""
        if mask.all():
            return self
        offsets = offsets_of(mask)[self.offsets]
        episode = self.episode[mask]
        filled = np.diff(offsets) > 0
        open = self.open & filled
        open[filled] &= (
            episode[offsets[1:][filled] - 1] == self.episode[self.offsets[1:][filled] - 1]
        )
        starts = np.diff(episode, prepend=-1) != 0
        return Histories(self.user, offsets, open, self.item[mask], self.feedback[mask], starts)

    def known(self, n_items: int) -> "Histories":
        """Without the events whose items a policy of `n_items` has never heard of."""
        return self.keep((self.item >= 0) & (self.item < n_items))

    def with_open(self, open: bool) -> "Histories":
        return replace(self, open=(self.lengths > 0) & open)


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    """
    >>> offsets_of(np.array([2, 0, 3])).tolist()
    [0, 2, 2, 5]
    """
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(begin: np.ndarray, end: np.ndarray) -> np.ndarray:
    """
    >>> ranges(np.array([5, 0]), np.array([7, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    offsets = offsets_of(end - begin)
    return np.arange(offsets[-1]) + np.repeat(begin - offsets[:-1], end - begin)
