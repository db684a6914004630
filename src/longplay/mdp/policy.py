"""The Policy protocol, and the optional protocols that add to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import numpy as np
import polars as pl

from longplay.mdp.events import Events
from longplay.mdp.histories import Histories
from longplay.mdp.items import ItemInfo
from longplay.mdp.rules import Rules

#: Whatever a policy remembers of a batch of users. `state[rows]` must give those rows' state.
State = Any

#: No [batch, items] array has more cells than this, unless it has no more than `FEW_ROWS`.
SCORE_BUDGET = 1 << 21
#: Scored together however large the catalogue, since each batch reads all its embeddings.
FEW_ROWS = 8


@dataclass(frozen=True)
class Domain:
    """What a policy is told before it sees any event."""

    n_items: int
    n_users: int
    rules: Rules
    items: ItemInfo = field(default_factory=ItemInfo)
    #: The raw ids, for a policy that must match its indices to something outside.
    item_ids: pl.Series = field(default_factory=pl.Series)
    user_ids: pl.Series = field(default_factory=pl.Series)

    @classmethod
    def of(
        cls, events: Events, n_items: int, n_users: int, rules: Rules, items: ItemInfo
    ) -> Domain:
        return cls(
            n_items, n_users, rules, items, events.items.ids[:n_items], events.users.ids[:n_users]
        )

    def known(self, users: np.ndarray) -> np.ndarray:
        """These indices, with -1 for the users that were not trained on."""
        return np.where(users < self.n_users, users, -1)


@runtime_checkable
class Policy(Protocol):
    """Three batched calls, through which every metric, world and command drives a model.

    A policy with a true `sampled` attribute has its ties broken at random, and not by the fixed hash.
    """

    def start(self, histories: Histories) -> State:
        """The state of a batch of users, known or not."""

    def scores(self, state: State) -> np.ndarray:
        """(batch, items), deterministic, on no common scale. Callers do not write to it."""

    def observe(self, state: State, items: np.ndarray, feedback: np.ndarray) -> State:
        """The state after one more event each, in the same episode. `state` stays valid."""


@runtime_checkable
class Saved(Protocol):
    """A policy that has learned something to keep."""

    def to_arrays(self) -> dict[str, np.ndarray]: ...

    def load_arrays(self, arrays: dict[str, np.ndarray]) -> None: ...


@runtime_checkable
class ScoresAlong(Protocol):
    """A policy that can score all the states of a trajectory in one pass."""

    def scores_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of (events, the scores just before each), covering `events` in any order.

        Items past the policy's own are unknown to it, and leave the state as it was.
        """


@runtime_checkable
class ScoresCandidates(Protocol):
    """A policy that can score a few items in less time than all of them."""

    def scores_at(self, state: State, items: np.ndarray) -> np.ndarray:
        """(batch, M): each row's `scores` for its own M `items`."""


@runtime_checkable
class StatesAlong(Protocol):
    """A policy that finds a trajectory's states in one pass, for `scores_at` to read."""

    def scorable_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, State]]: ...


@runtime_checkable
class ScoresVariants(Protocol):
    """A policy that need read only once what several histories have in common."""

    def scores_of_variants(self, histories: Histories, shared: int) -> np.ndarray:
        """`scores(start(histories))`, for rows of one user whose first `shared` events are alike."""


@runtime_checkable
class SplitsValue(Protocol):
    """A policy that values an item by what it brings now and what it brings later."""

    def value_parts(self, state: State, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...


def batches(size: int, n_items: int, most: int = SCORE_BUDGET, least: int = 1) -> Iterator[slice]:
    """Slices of `range(size)` whose scores fit the budget."""
    step = max(least, min(SCORE_BUDGET // max(n_items, 1), most))
    return (slice(begin, min(begin + step, size)) for begin in range(0, size, step))


def scores_at(policy: Policy, state: State, items: np.ndarray) -> np.ndarray:
    """`ScoresCandidates.scores_at` for any policy."""
    if isinstance(policy, ScoresCandidates):
        return policy.scores_at(state, items)
    return np.take_along_axis(policy.scores(state), items, 1)
