"""Build states from ratings: for training, frozen, or streaming."""

from copy import deepcopy
from typing import Any

import numpy as np

from longplay.datasets.labels import ALWAYS
from longplay.ratings.events import RatingData, RatingEvents, Scale
from longplay.ratings.state import features, passes
from longplay.ratings.state.statistics import RunningStatistics

_BLOCK = 1 << 20  # actions merged at a time
_MOST_STATES = 1_000_000  # of each kind, for training
_LONGEST_FREEZE = 0.3  # as a share of the log


class StateBuilder:
    """Keeps running statistics of all known ratings, and reads states from them."""

    def __init__(self, scale: Scale, use_tags: bool) -> None:
        self.scale, self.use_tags = scale, use_tags
        self.statistics = RunningStatistics.blank(1)

    def training(
        self, data: RatingData, seed: int, frozen: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Learn all the ratings. Returns states, and the rating that each is for.

        A rating is read fresh, just before it is learned. With `frozen` it is also read from some
        earlier point, as it would be if nothing had been learned since.
        """
        events, rng = data.events, np.random.default_rng(seed)
        size = len(events)
        fresh = np.flatnonzero(rng.random(size) < _MOST_STATES / size)
        stale = fresh if frozen else fresh[:0]
        longest = _LONGEST_FREEZE * size + 1
        lag = np.where(
            rng.random(len(stale)) < 0.5,
            longest ** rng.random(len(stale)),
            longest * rng.random(len(stale)),
        )
        index = np.append(stale, fresh)
        after = np.append((stale - lag.astype(int)).clip(0), fresh)
        actions = np.repeat([passes.READ_FROZEN, passes.READ_FRESH], [len(stale), len(fresh)])
        # A frozen state has only the tags from before the last rating that it has.
        tags_until = np.where(
            actions == passes.READ_FROZEN, events.time[(after - 1).clip(0)], events.time[index]
        )
        order = np.lexsort((actions == passes.READ_FRESH, after))
        slots = 1 << int(np.clip(np.ceil(np.log2(20 * size)), 16, 26))
        self.statistics = RunningStatistics.blank(slots).grown(data.n_users, data.n_items)
        reads = events[index[order]], actions[order], after[order], tags_until[order]
        return self._pass(self.statistics, data, ALWAYS, events, *reads), index[order]

    def states(self, data: RatingData, pairs: RatingEvents, stream: bool) -> np.ndarray:
        """The states of `pairs`, which are in time order. The statistics stay as they are."""
        last = data.events.time[-1]
        if not len(pairs) or pairs.time[0] >= last:
            stats = self.statistics = self.statistics.grown(data.n_users, data.n_items)
            stats = deepcopy(stats) if stream else stats
            since = last
            learned = data.events[:0]
        else:  # pairs from within the log see only what came before them
            stats, since, learned = self._blank(data), ALWAYS, data.events
        after = np.searchsorted(learned.time, pairs.time, side="right")
        if stream:
            actions, until = np.full(len(pairs), passes.READ_AND_LEARN), pairs.time
        else:
            actions = np.where(pairs.time < last, passes.READ_FRESH, passes.READ_FROZEN)
            until = np.minimum(pairs.time, last)
        return self._pass(stats, data, since, learned, pairs, actions, after, until)

    def observe(self, data: RatingData, new: RatingEvents) -> None:
        since = data.events.time[-1]
        if new.time[0] < since:
            both = data.events + new
            self.statistics = self._blank(data)
            since = ALWAYS
            new = both[np.argsort(both.time, kind="stable")]
        self.statistics = self.statistics.grown(data.n_users, data.n_items)
        nothing = np.empty(0, np.int64)
        self._pass(self.statistics, data, since, new, new[:0], nothing, nothing, nothing)

    def _blank(self, data: RatingData) -> RunningStatistics:
        return RunningStatistics.blank(len(self.statistics.keys)).grown(data.n_users, data.n_items)

    def _pass(
        self,
        stats: RunningStatistics,
        data: RatingData,
        since: int,
        learned: RatingEvents,
        reads: RatingEvents,
        actions: np.ndarray,
        after: np.ndarray,
        tags_until: np.ndarray,
    ) -> np.ndarray:
        """Learn `learned`, with each read made once `after` of them are in.

        Before each step, the labels from `since` up to (and not at) its time are taken in.
        """
        usable = (data.label_events.label < data.n_features) | self.use_tags
        label_events = data.label_events[usable & (data.label_events.time >= since)]
        states = np.empty((len(reads), len(features.NAMES)), np.float32)
        labelled = 0
        for begin in range(0, len(learned) + 1, _BLOCK):
            block = learned[begin : begin + _BLOCK]
            read = slice(*np.searchsorted(after, [begin, begin + _BLOCK]))
            # A stable sort puts each read before the rating that is learned next.
            order = np.argsort(np.append(after[read], begin + np.arange(len(block))), kind="stable")
            steps = (reads[read] + block)[order]
            action = np.append(actions[read], np.full(len(block), passes.LEARN))[order]
            until = np.maximum.accumulate(np.append(tags_until[read], block.time)[order])
            due = np.searchsorted(label_events.time, until[-1]) if len(until) else labelled
            labels, labelled = label_events[labelled:due], max(due, labelled)
            places = np.searchsorted(until, labels.time, "right")
            label_action = np.where(labels.label < data.n_features, passes.FEATURE, passes.TAG)
            # Each column of the ratings, the same of the labels that go between them, and its type.
            columns: list[tuple[np.ndarray, Any, Any]] = [
                (action, label_action, np.int8),
                (steps.user, labels.user, np.int32),
                (steps.item, labels.item, np.int32),
                ((steps.rating - self.scale.mean) / self.scale.spread, labels.weight, np.float32),
                (steps.time / 1e9, 0, float),
                (steps.rating % 1 == 0, labels.label, np.int32),
            ]
            merged = [np.insert(own.astype(kind), places, other) for own, other, kind in columns]
            passes.run(stats, *merged, states[read])
        return states
