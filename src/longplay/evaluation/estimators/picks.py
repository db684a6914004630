"""A policy as it would be served, and what it would have shown in each logged row's place."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from longplay.learning.trunk import States
from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Policy
from longplay.mdp.trajectories import Steps
from longplay.selection.selector import Selector
from longplay.twin.ensemble import Twin


@dataclass(frozen=True)
class Served:
    """A policy, with how it picks."""

    policy: Policy
    selector: Selector
    #: The chance that a slate is a uniform draw from the allowed items.
    explore: float = 0.0
    #: The policy's own episode starts for the judge's `past` and `held` events, if other.
    starts: tuple[np.ndarray, np.ndarray] | None = None
    #: Whether its episode goes on from one visit to the next.
    endless: bool = False

    @property
    def uniform(self) -> float:
        return 1.0 if self.selector.sampled else self.explore

    def sees(self, part: HeldOut, index: int) -> Histories:
        histories = part.trajectories.histories
        return replace(histories, starts=self.starts[index]) if self.starts else histories


@dataclass(frozen=True)
class Placements:
    """One entry for each logged row."""

    item: np.ndarray  # what the policy puts in the row's place, or -1
    place: np.ndarray  # where it puts the logged item, or -1
    allowed: np.ndarray  # how many items it may show
    open: np.ndarray  # whether the logged item is one of those


def places_of(part: HeldOut, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
    """Each row's position, or else its rank in its slate; and its slate's size."""
    slate, position = steps.leads.cumsum() - 1, part.trajectories.position
    rank = np.arange(len(slate)) - np.flatnonzero(steps.leads)[slate]
    place = (
        rank
        if position is None
        else np.where(position[steps.events] < 0, rank, position[steps.events])
    )
    return place, np.bincount(slate)[slate]


def picks_of(served: Served, part: HeldOut, index: int, steps: Steps) -> Placements:
    histories, selector, events = part.trajectories.histories, served.selector, steps.events
    place, size = places_of(part, steps)
    item, found, allowed, open = np.empty((4, len(events)), int)
    seen = served.sees(part, index)
    for at, scores, choices in selector.along(served.policy, seen, histories, events):
        rows, logged = np.searchsorted(events, at), histories.item[at]
        keys = histories.first_of_slate(at)
        lists = choices.at(selector.top(scores, choices, place[rows].max() + 1, keys))
        item[rows] = lists[np.arange(len(at)), place[rows].clip(max=lists.shape[1] - 1)]
        same = lists == logged[:, None]
        found[rows] = np.where(same.any(1), same.argmax(1), -1)
        allowed[rows] = scores.shape[1] - choices.barred.view(np.uint8).sum(1, np.int32)
        open[rows] = choices.allow(logged)
    found[found >= np.maximum(size, place + 1)] = -1
    return Placements(item, found, allowed, open.astype(bool))


def twin_states(twin: Twin, part: HeldOut, events: np.ndarray) -> States:
    """The first member's, in the order of `events`."""
    found = list(twin.members[0].states_along(part.trajectories.histories, events))
    order = np.argsort(np.concatenate([at for at, _ in found]))
    return States.cat([states for _, states in found])[torch.from_numpy(order)]
