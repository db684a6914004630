"""The items that a batch of lists is picked from."""

from dataclasses import dataclass

import numpy as np

from longplay.mdp.policy import Policy, State, scores_at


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
