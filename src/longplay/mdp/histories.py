"""Users' events as flat integer arrays with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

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
    leads: np.ndarray | None = None  # (N,) whether it starts a slate; None if each is alone
    #: Codes of the user's attributes and the request's context: (N, features) at each event, and
    #: (B, features) for the next pick.
    contexts: np.ndarray | None = None
    context: np.ndarray | None = None
    #: The list of candidates, or -1: (N,) at each event, and (B,) for the next pick.
    list_ids: np.ndarray | None = None
    list_id: np.ndarray | None = None
    #: (N,) whether the user chose it themselves. None where all are as `Rules.recommended` says.
    own: np.ndarray | None = None
    #: (N,) whether it is a pick from the server's log that was not taken. None where none is.
    passed_over: np.ndarray | None = None

    @classmethod
    def of(cls, items: Sequence[Sequence[int]], feedback: float = 1.0) -> Histories:
        """Unknown users, each in the middle of one episode."""
        lengths = np.array([len(row) for row in items], np.int64)
        offsets = offsets_of(lengths)
        item = np.array([item for row in items for item in row], np.int32)
        starts = np.isin(np.arange(len(item)), offsets)
        values = np.full(len(item), feedback, np.float32)
        return cls(np.full(len(items), -1), offsets, lengths > 0, item, values, starts)

    @classmethod
    def joined(cls, parts: Sequence[Histories], own: bool) -> Histories:
        """Their rows in turn. `own` is for the events of those that do not say."""
        blanks = {"leads": True, "own": own, "passed_over": False, "contexts": 0}
        columns: dict[str, Any] = {
            "offsets": offsets_of(np.concatenate([p.lengths for p in parts]))
        }
        for name in {field.name for field in fields(cls)} - columns.keys():
            arrays = [getattr(part, name) for part in parts]
            if (like := next((each for each in arrays if each is not None), None)) is None:
                continue
            for n, part in enumerate(parts):
                if arrays[n] is None:
                    arrays[n] = np.full((len(part.item), *like.shape[1:]), blanks[name], like.dtype)
            columns[name] = np.concatenate(arrays)
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.user)

    @property
    def lengths(self) -> np.ndarray:
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def row(self) -> np.ndarray:
        """(N,) the row that each event belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @cached_property
    def had(self) -> np.ndarray:
        """(N,) the items that the user has had: -1 in place of one that they passed over."""
        return self.item if self.passed_over is None else np.where(self.passed_over, -1, self.item)

    @cached_property
    def episode(self) -> np.ndarray:
        """(N,) each event's episode, numbered through the whole batch."""
        return np.cumsum(self.starts, dtype=np.int32) - 1

    @cached_property
    def episode_offsets(self) -> np.ndarray:
        return np.append(np.flatnonzero(self.starts), len(self.item))

    @cached_property
    def slate(self) -> np.ndarray:
        """(N,) each event's slate, numbered through the whole batch."""
        return np.arange(len(self.item)) if self.leads is None else self.leads.cumsum() - 1

    @cached_property
    def slate_offsets(self) -> np.ndarray:
        return offsets_of(np.bincount(self.slate))

    def first_of_slate(self, events: np.ndarray) -> np.ndarray:
        """A slate's events all have the state from before this one."""
        return events if self.leads is None else self.slate_offsets[self.slate[events]]

    def __getitem__(self, rows: np.ndarray | slice) -> Histories:
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        return self.spans(rows, self.offsets[:-1][rows], self.offsets[1:][rows], self.open[rows])

    def before(self, events: np.ndarray) -> Histories:
        """One row per event: all that its user did before its slate, and the request then."""
        rows, first = self.row[events], self.first_of_slate(events)
        past = self.spans(rows, self.offsets[rows], first, ~self.starts[first])
        return replace(past, context=_at(self.contexts, events), list_id=_at(self.list_ids, events))

    def spans(
        self, rows: np.ndarray | slice, begin: np.ndarray, end: np.ndarray, open: np.ndarray
    ) -> Histories:
        """For each of `rows`, its events `begin:end`."""
        index, offsets = ranges(begin, end), offsets_of(end - begin)
        starts = self.starts[index]
        starts[offsets[:-1][end > begin]] = True
        return replace(
            self._events(index, starts),
            user=self.user[rows],
            offsets=offsets,
            open=open & (end > begin),
            context=_at(self.context, rows),
            list_id=_at(self.list_id, rows),
        )

    def keep(self, mask: np.ndarray) -> Histories:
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
        starts = changes(episode)
        return replace(self._events(mask, starts), offsets=offsets, open=open)

    def followed_by(self, items: np.ndarray, feedback: np.ndarray) -> Histories:
        """Each row of a log of recommendations with an own choice more. Its episode is then open."""
        ends = self.offsets[1:]
        own = np.zeros(len(self.item), bool) if self.own is None else self.own
        return replace(
            self,
            offsets=self.offsets + np.arange(len(self.offsets)),
            open=np.ones(len(self), bool),
            item=np.insert(self.item, ends, items),
            feedback=np.insert(self.feedback, ends, feedback),
            starts=np.insert(self.starts, ends, ~self.open),
            leads=None if self.leads is None else np.insert(self.leads, ends, True),
            contexts=None,
            list_ids=None,
            own=np.insert(own, ends, True),
            passed_over=None
            if self.passed_over is None
            else np.insert(self.passed_over, ends, False),
        )

    def known(self, n_items: int) -> Histories:
        """Without the events whose items a policy of `n_items` has never heard of."""
        return self.keep((self.item >= 0) & (self.item < n_items))

    def with_open(self, open: bool) -> Histories:
        return replace(self, open=(self.lengths > 0) & open)

    def _events(self, index: np.ndarray, starts: np.ndarray) -> Histories:
        return replace(
            self,
            item=self.item[index],
            feedback=self.feedback[index],
            starts=starts,
            leads=None if self.leads is None else starts | changes(self.slate[index]),
            contexts=_at(self.contexts, index),
            list_ids=_at(self.list_ids, index),
            own=_at(self.own, index),
            passed_over=_at(self.passed_over, index),
        )


def _at(values: np.ndarray | None, index: np.ndarray | slice) -> np.ndarray | None:
    return None if values is None else values[index]


def changes(values: np.ndarray) -> np.ndarray:
    """
    >>> changes(np.array([4, 4, 7])).tolist()
    [True, False, True]
    """
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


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
