"""The one path from scores to lists: mask, apply the rules, explore, and take the top k."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from longplay.compiled import kernel
from longplay.mdp.candidates import CandidateLists
from longplay.mdp.histories import Histories
from longplay.mdp.logged_scores import history_batches, scores_along
from longplay.mdp.policy import (
    FEW_ROWS,
    Policy,
    ScoresAlong,
    ScoresCandidates,
    StatesAlong,
    batches,
)
from longplay.mdp.rules import RepeatRule
from longplay.selection.choices import Choices
from longplay.selection.exploration import Exploration, SlateDraws, capped_slates
from longplay.selection.rules.rule import Best, ListRule
from longplay.selection.top_k import top_columns

_CANDIDATE_COST = 8  # a network copies each candidate's embedding, where a product would not
_STARTED_TOGETHER = 1024  # by a network, whose states are small however many items there are
_EVERY_ITEM = np.empty((0, 0), np.int32)


class Lists(NamedTuple):
    items: np.ndarray  # (rows, k), padded with -1
    scores: np.ndarray  # (rows, k), the model's own
    propensities: np.ndarray  # (rows, the places that may be explored)

    @classmethod
    def joined(cls, batches: Iterable[Lists]) -> Lists:
        nothing = cls(np.empty((0, 1), np.int32), *np.empty((2, 0, 1), np.float32))
        return cls(*map(np.concatenate, zip(*(list(batches) or [nothing]), strict=True)))


@dataclass(frozen=True)
class Selector:
    n_items: int
    repeats: RepeatRule
    rules: tuple[ListRule, ...] = ()
    #: Break ties afresh for each pick, so that constant scores give a uniform draw.
    sampled: bool = False
    seed: int = 0
    #: With these, each pick is among the candidates that the histories name.
    candidate_lists: CandidateLists | None = None
    exploration: Exploration = field(default_factory=Exploration)

    def exploring(self, share: float, places: int = 1) -> Selector:
        """As it is served. A sampled policy draws every list, uniformly."""
        exploration = Exploration(1, places, 0) if self.sampled else Exploration(share, places)
        return replace(self, exploration=exploration)

    @cached_property
    def allowed(self) -> np.ndarray | None:
        """(items,) which may be picked at all; None for every one."""
        masks = [rule.allowed for rule in self.rules if rule.allowed is not None]
        return reduce(np.logical_and, masks) if masks else None

    def next_lists(
        self, policy: Policy, seen: Histories, histories: Histories, k: int, keys: np.ndarray
    ) -> Iterator[Lists]:
        """Batches of each row's next list. The policy is given `seen`."""
        items = np.flatnonzero(() if self.allowed is None else self.allowed).astype(np.int32)
        if 0 < _CANDIDATE_COST * len(items) < self.n_items and not self.candidate_lists:
            # So few are allowed that only they are scored, as one list of candidates for all.
            self = replace(self, candidate_lists=CandidateLists(np.array([0, len(items)]), items))
            histories = replace(histories, list_id=np.zeros(len(histories), int))
        width = self.width(policy)
        together = 1 if isinstance(policy, ScoresAlong) else width
        for rows in batches(len(seen), together, _STARTED_TOGETHER):
            group = histories[rows]
            state = policy.start(seen[rows])
            for batch in batches(len(group), width, least=FEW_ROWS):
                choices, whole = self.choices(group[batch]), batch == slice(0, len(group))
                own = state if whole else state[np.arange(batch.start, batch.stop)]
                yield self.lists(choices.scores(policy, own), choices, k, keys[rows][batch])

    def lists(self, scores: np.ndarray, choices: Choices, k: int, keys: np.ndarray) -> Lists:
        """`top` as items, after any exploration."""
        columns, exploration = self.top(scores, choices, k, keys), self.exploration
        chances = exploration.certain(columns)
        if exploration.share:
            greedy, rng = columns[:, : exploration.places].copy(), np.random.default_rng()
            draws = self.draws(scores, choices, greedy)
            for row in np.flatnonzero(rng.random(len(scores)) < exploration.share).tolist():
                drawn, own = draws.slate(row, rng), np.array([row])
                raised = self._rescored(scores[own], choices[own]).astype(np.float32)
                raised[0, drawn] = np.finfo(np.float32).max / np.arange(1, len(drawn) + 1)
                columns[row] = self._filled(raised, choices[own], k, keys[own])[0]
            shown = columns[:, : exploration.places]
            in_a_draw = np.take_along_axis(draws.chances, shown, 1)
            chances = exploration.propensity(shown == greedy, in_a_draw)
        return Lists(choices.at(columns), np.take_along_axis(scores, columns, 1), chances)

    def draws(self, scores: np.ndarray, choices: Choices, greedy: np.ndarray) -> SlateDraws:
        """What exploration may show in the place of each row's `greedy` columns."""
        scores, size = self._rescored(scores, choices), (greedy >= 0).sum(1)
        inclusion, slates = self.exploration.inclusion(scores, choices.barred, size), {}
        has_caps = any(rule.caps for rule in self.rules)
        for row in np.flatnonzero(size).tolist() if has_caps else ():
            cap = partial(self._capped, choices[np.array([row])])
            if size[row] == 1:  # one item fits or does not, whatever follows it
                open = np.flatnonzero(inclusion[row])
                inclusion[row, open[cap(open[:, None], 1)[:, 0] < 0]] = 0
                inclusion[row] /= inclusion[row].sum()
            else:
                slates[row] = found = capped_slates(inclusion[row], greedy[row, : size[row]], cap)
                inclusion[row] = np.bincount(found.ravel(), minlength=scores.shape[1]) / len(found)
        return SlateDraws(inclusion, size, slates)

    def from_ranking(self, items: np.ndarray, scores: np.ndarray, k: int) -> Lists | None:
        """One row's list, from a longer one that had no rule. None if that does not decide it."""
        if self.exploration.share:
            return None
        is_whole = items[-1] < 0 or len(items) == self.n_items
        kept = (items >= 0) if self.allowed is None else (items >= 0) & self.allowed[items]
        items, scores = items[kept], scores[kept]
        columns, reach = np.arange(len(items)), math.prod(rule.reach for rule in self.rules)
        choices = Choices(np.zeros((1, len(items)), bool), items[None])
        if reach > 1 and len(items):
            if (scores[1:] == scores[:-1]).any():  # a tie may hide what the ranking was made by
                return None
            columns = np.argsort(-self._rescored(scores[None], choices)[0], kind="stable")
        if any(rule.caps for rule in self.rules):
            columns = self._capped(choices, columns[None], k)[0]
        columns = columns[columns >= 0][:k]
        if not is_whole and (len(columns) < k or (columns.max() + 1) * reach > len(items)):
            return None
        picks = items[None, columns]
        return Lists(picks, scores[None, columns], self.exploration.certain(picks))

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
        return self._choices(self._had(histories), begin, end, histories.list_id)

    def choices_before(self, histories: Histories, events: np.ndarray) -> Choices:
        """As they were just before each event's slate."""
        if self.repeats == "not-in-episode":
            begin = histories.episode_offsets[histories.episode[events]]
        else:
            begin = histories.offsets[histories.row[events]]
        list_id = None if histories.list_ids is None else histories.list_ids[events]
        return self._choices(self._had(histories), begin, histories.first_of_slate(events), list_id)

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
        return self._filled(self._rescored(scores, choices), choices, k, keys)

    def _rescored(self, scores: np.ndarray, choices: Choices) -> np.ndarray:
        for rule in self.rules:
            scores = rule.rescore(scores, choices)
        return scores

    def _filled(self, scores: np.ndarray, choices: Choices, k: int, keys: np.ndarray) -> np.ndarray:
        salts = (keys.astype(np.int64) * 1_000_003 + self.seed + 1) * self.sampled
        scores = np.require(scores, np.float32, ["C", "W"])
        items = _EVERY_ITEM if choices.items is None else choices.items

        def best(k: int, among: Choices) -> np.ndarray:
            return top_columns.briefly(
                scores.size + 100 * k, scores, among.barred, items, min(k, self.n_items), salts
            )

        return self._under_caps(best, choices, k)

    def _capped(self, choices: Choices, ranked: np.ndarray, k: int) -> np.ndarray:
        """What the caps keep of several rankings of one row's `choices`."""
        shape = len(ranked), choices.barred.shape[1]
        items = None if choices.items is None else np.broadcast_to(choices.items, shape)
        ranked = np.pad(ranked.astype(np.int32), ((0, 0), (0, 1)), constant_values=-1)
        repeated = Choices(np.broadcast_to(choices.barred, shape), items)
        return self._under_caps(lambda *_: ranked.copy(), repeated, k)

    def _under_caps(self, best: Best, choices: Choices, k: int) -> np.ndarray:
        for rule in self.rules:
            best = partial(rule.fill, best)
        return best(k := min(k, self.n_items), choices)[:, :k]

    def _had(self, histories: Histories) -> np.ndarray:
        """A pick of our own that was passed over is not barred for good: it may be the user's best."""
        return histories.had if self.repeats == "never" else histories.item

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
