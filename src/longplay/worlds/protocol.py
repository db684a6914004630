"""What a world must offer, to be tested in, logged from, and wrapped for Gymnasium."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

#: A world's hidden state: a tuple of arrays with one row per visit, changed in place.
Visits = Any


class Outcome(NamedTuple):
    feedback: np.ndarray
    terminated: np.ndarray  # the user left
    truncated: np.ndarray  # the episode reached its cap


@runtime_checkable
class World(Protocol):
    """Users and items are numbered from 0; in a log, each number is its own id."""

    n_users: int
    n_items: int

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        """Start an episode for each user. Its chance events should depend only on its key."""

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        """Show one item in each of these rows."""


@runtime_checkable
class LoggedWorld(World, Protocol):
    """A world with policies of its own, which may see its hidden state."""

    loggers: tuple[str, ...]

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        """The logger's items for these rows, and the chance that each had of being picked."""

    def come_back(self, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
        """Start the next episode of the same users, after a break."""
