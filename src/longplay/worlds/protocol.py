"""What a world must offer, to be tested in, logged from, and wrapped for Gymnasium."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import polars as pl

#: A world's hidden state: a tuple of arrays with one row per visit, changed in place.
Visits = Any


class Outcome(NamedTuple):
    feedback: np.ndarray
    terminated: np.ndarray  # the user left
    truncated: np.ndarray  # the episode reached its cap


@runtime_checkable
class World(Protocol):
    """Users and items are numbered from 0; in a log, each number is its own id.

    With a `slate_size`, the items and the feedback of a step are (rows, slate_size).
    """

    n_users: int
    n_items: int

    def visit(self, users: np.ndarray, keys: np.ndarray) -> Visits:
        """Start an episode for each user. Its chance events should depend only on its key."""

    def step(self, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
        """Show one item in each of these rows."""


@runtime_checkable
class LoggedWorld(World, Protocol):
    """A world with policies of its own, which may see its hidden state.

    Optional attributes shape its logs. With `n_returning`, only the users below that number come
    back, and each other session is a stranger's. A true `staggered` spreads users' first visits over
    time. A false `logs_propensities` leaves that column out.
    """

    loggers: tuple[str, ...]

    def pick(self, visits: Visits, rows: np.ndarray, logger: str) -> tuple[np.ndarray, np.ndarray]:
        """The logger's items for these rows, and the chance that each had of being picked."""

    def come_back(self, visits: Visits, rows: np.ndarray, keys: np.ndarray) -> None:
        """Start the next episode of the same users, after a break."""


@runtime_checkable
class BrowsedWorld(World, Protocol):
    """A world whose users open an episode with choices of their own."""

    def opening(self, visits: Visits, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The item that each user chooses and its feedback; or (rows, n) of each."""


@runtime_checkable
class ContextualWorld(BrowsedWorld, Protocol):
    """A world whose users have attributes, and come with a context and a choice of their own."""

    #: `user`, and a column for each attribute.
    attributes: pl.DataFrame

    def context(self, visits: Visits, rows: np.ndarray) -> dict[str, np.ndarray]:
        """The context of these rows' episodes, by column."""


def slate_size(world: World) -> int:
    return getattr(world, "slate_size", 1)


def own_choices(
    world: World, visits: Visits, rows: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Open these rows' episodes in any world: the items and the feedback of each choice in turn."""
    if not isinstance(world, BrowsedWorld):
        return []
    items, feedback = (np.reshape(part, (len(rows), -1)).T for part in world.opening(visits, rows))
    return list(zip(items, feedback, strict=True))


def step_slates(world: World, visits: Visits, rows: np.ndarray, items: np.ndarray) -> Outcome:
    """`step`, with items and feedback of shape (rows, slate size) in any world."""
    feedback, *endings = world.step(visits, rows, items if slate_size(world) > 1 else items[:, 0])
    return Outcome(np.reshape(feedback, items.shape), *(np.asarray(end, bool) for end in endings))
