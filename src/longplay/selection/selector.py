"""Turn scores into picks: mask, then take the top k."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longplay.compiled import kernel
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.histories import Histories
from longplay.mdp.logged_scores import history_batches, scores_along
from longplay.mdp.policy import Policy, ScoresCandidates, State, StatesAlong, batches, scores_at
from longplay.mdp.rules import RepeatRule
from longplay.selection.top_k import top_columns

_CANDIDATE_COST = 8  # a network copies each candidate's embedding, where a product would not
_EVERY_ITEM = np.empty((0, 0), np.int32)


@dataclass(frozen=True)
class Choices:
    """What each row of a batch may be shown: the whole catalogue, or its own candidates."""

    barred: np.ndarray  # (rows, columns)
    items: np.ndarray | None = None  # (rows, columns), or None where a column is an item

    def __getitem__(self, rows: np.ndarray) -> Choices:
        return Choices(self.barred[rows], None if self.items is None else self.items[rows])

    def scores(self, policy: Policy, state: State) -> np.ndarray:
        if self.items is None:
            return policy.scores(state)
        return scores_at(policy, state, self.items.clip(0))

    def column_of(self, items: np.ndarray) -> np.ndarray:
        """Each row's column for one item, or -1."""
        if self.items is None:
            return np.where(items < self.barred.shape[1], items, -1)
        found = self.items == items[:, None]
        return np.where(found.any(1), found.argmax(1), -1)

    def allow(self, items: np.ndarray) -> np.ndarray:
        """Whether each row may be shown one item."""
        column = self.column_of(items)
        return (column >= 0) & ~self.barred[np.arange(len(items)), column]

    def at(self, columns: np.ndarray) -> np.ndarray:
        """The items in these columns. -1 stays."""
        if self.items is None:
            return columns
        return np.where(columns < 0, -1, np.take_along_axis(self.items, columns, 1))


@dataclass(frozen=True)
class Selector:
    n_items: int
    repeats: RepeatRule
    #: (items,) which may be picked at all; None for every one.
    allowed: np.ndarray | None = None
    #: Break ties afresh for each pick, so that constant scores give a uniform draw.
    sampled: bool = False
    seed: int = 0
    #: With these, each pick is among the candidates that the histories name.
    candidate_lists: CandidateLists | None = None

    @classmethod
    def of(
        cls,
        policy: Policy,
        n_items: int,
        repeats: RepeatRule,
        allowed: np.ndarray | None = None,
        seed: int = 0,
        candidate_lists: CandidateLists | None = None,
    ) -> Selector:
        return cls(
            n_items, repeats, allowed, getattr(policy, "sampled", False), seed, candidate_lists
        )

    def width(self, policy: Policy) -> int:
        """The cells that scoring one row takes."""
        if self.candidate_lists and isinstance(policy, ScoresCandidates):
            return _CANDIDATE_COST * self.candidate_lists.width
        return self.n_items

    def choices(self, histories: Histories) -> Choices:
        """For each row's next pick."""
        begin, end = histories.offsets[:-1], histories.offsets[1:]
        if self.repeats == "not-in-episode":
            open = histories.open
            begin = end.copy()
            begin[open] = histories.episode_offsets[histories.episode[end[open] - 1]]
        return self._choices(histories.item, begin, end, histories.list_id)

    def choices_before(self, histories: Histories, events: np.ndarray) -> Choices:
        """As they were just before each event's slate."""
        if self.repeats == "not-in-episode":
            begin = histories.episode_offsets[histories.episode[events]]
        else:
            begin = histories.offsets[histories.row[events]]
        list_id = None if histories.list_ids is None else histories.list_ids[events]
        return self._choices(histories.item, begin, histories.first_of_slate(events), list_id)

    def along(
        self, policy: Policy, seen: Histories, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, Choices]]:
        """Batches of (events, scores, choices) just before each. The policy is given `seen`."""
        if not self.candidate_lists or not isinstance(policy, ScoresCandidates):
            for at, scores in scores_along(policy, seen, events, self.n_items):
                choices = self.choices_before(histories, at)
                if choices.items is not None:
                    scores = np.take_along_axis(scores, choices.items.clip(0), 1)
                yield at, scores, choices
            return
        width = self.width(policy)
        if isinstance(policy, StatesAlong):
            states = policy.scorable_along(seen, events)
        else:
            parts = (events[batch] for batch in history_batches(seen, events, width))
            states = ((at, policy.start(seen.before(at).known(self.n_items))) for at in parts)
        for found, state in states:
            for batch in batches(len(found), width):
                choices = self.choices_before(histories, found[batch])
                rows = np.arange(batch.start, batch.stop)
                yield found[batch], choices.scores(policy, state[rows]), choices

    def bar(self, choices: Choices, columns: np.ndarray) -> None:
        """Note in place that each row has now been shown the items in its `columns`."""
        if self.repeats != "allowed":
            row, place = np.nonzero(columns >= 0)
            choices.barred[row, columns[row, place]] = True

    def top(self, scores: np.ndarray, choices: Choices, k: int, keys: np.ndarray) -> np.ndarray:
        """(rows, k) columns, best first, and -1 once none is left.

        `keys` name the decisions, so that a sampled one does not depend on the rest of its batch.

        >>> scores, barred = np.array([[1.0, 3.0, 2.0]]), np.array([[False, True, False]])
        >>> Selector(3, "never").top(scores, Choices(barred), 3, keys=np.array([0])).tolist()
        [[2, 0, -1]]
        """
        salts = (keys.astype(np.int64) * 1_000_003 + self.seed + 1) * self.sampled
        scores = np.require(scores, np.float32, ["C", "W"])
        items = _EVERY_ITEM if choices.items is None else choices.items
        return top_columns.briefly(
            scores.size + 100 * k, scores, choices.barred, items, min(k, self.n_items), salts
        )

    def _choices(
        self, items: np.ndarray, begin: np.ndarray, end: np.ndarray, list_id: np.ndarray | None
    ) -> Choices:
        if self.candidate_lists:
            assert list_id is not None
            listed = self.candidate_lists.padded(list_id)
            barred = (listed < 0) | (listed >= self.n_items)
            listed[barred] = -1
            if self.allowed is not None:
                barred |= ~self.allowed[listed]
            if self.repeats != "allowed":
                _mark_listed(barred, listed, items, begin, end)
            return Choices(barred, listed)
        barred = np.zeros((len(end), self.n_items), bool)
        if self.allowed is not None:
            barred[:] = ~self.allowed
        if self.repeats != "allowed":
            _mark.briefly((end - begin).sum(), barred, items, begin, end)
        return Choices(barred)


@kernel
def _mark_listed(
    barred: np.ndarray, listed: np.ndarray, items: np.ndarray, begin: np.ndarray, end: np.ndarray
) -> None:
    """A row of `listed` ascends, and then is padded with -1, which is the greatest unsigned."""
    for row in range(len(begin)):
        own = listed[row].view(np.uint32)
        for item in items[begin[row] : end[row]]:
            column = np.searchsorted(own, np.uint32(item))
            if column < len(own) and own[column] == item:
                barred[row, column] = True


@kernel
def _mark(barred: np.ndarray, items: np.ndarray, begin: np.ndarray, end: np.ndarray) -> None:
    for row in range(len(begin)):
        for item in items[begin[row] : end[row]]:
            if 0 <= item < barred.shape[1]:
                barred[row, item] = True
