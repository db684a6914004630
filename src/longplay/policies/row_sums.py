"""Classic recommenders whose scores are a sum of one row for each item that the user had."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from longplay.mdp.histories import Histories
from longplay.policies.profiles import ProfilePolicy, Profiles


@dataclass
class SumState:
    profiles: Profiles
    #: (rows, items), once they have been scored.
    sums: np.ndarray | None = None

    def __getitem__(self, rows: Any) -> SumState:
        return SumState(self.profiles[rows], None if self.sums is None else self.sums[rows])


class SummingPolicy(ProfilePolicy):
    """So an event costs one row, however long the history before it."""

    def start(self, histories: Histories) -> SumState:
        return SumState(super().start(histories))

    def observe(self, state: SumState, items: np.ndarray, feedback: np.ndarray) -> SumState:
        profiles = super().observe(state.profiles, items, feedback)
        if state.sums is None:
            return SumState(profiles)
        before, after = (np.diff(each.counts.indptr) for each in (state.profiles, profiles))
        first_times = np.flatnonzero(after > before)
        new = self.profiles_of(first_times, items[first_times], feedback[first_times], len(items))
        return SumState(profiles, state.sums + self.personal(new))

    def scores(self, state: SumState) -> np.ndarray:
        if state.sums is None:
            state.sums = self.personal(state.profiles)
        return self.completed(state.sums.copy())
