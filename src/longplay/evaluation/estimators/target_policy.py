"""What an estimator is given, and what its policy would have shown in each logged row's place."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longplay.mdp.fit import HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import Domain, Policy
from longplay.mdp.trajectories import Steps
from longplay.selection.selector import Selector
from longplay.twin.twin import Twin


class LoggedData(NamedTuple):
    domain: Domain
    held: HeldOut
    twin: Twin | None  # there is one if the estimator needs one
    seed: int


@dataclass(frozen=True)
class TargetPolicy:
    """The policy whose worth is estimated, with how it picks."""

    policy: Policy
    selector: Selector
    #: The logged histories, in episodes like its own.
    seen: Histories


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


def picks_of(target: TargetPolicy, part: HeldOut, steps: Steps) -> Placements:
    histories, selector, events = part.trajectories.histories, target.selector, steps.events
    place, size = places_of(part, steps)
    item, found, allowed, open = np.empty((4, len(events)), int)
    for at, scores, choices in selector.along(target.policy, target.seen, histories, events):
        rows, logged = np.searchsorted(events, at), histories.item[at]
        keys = histories.first_of_slate(at)
        lists = choices.at(selector.top(scores, choices, place[rows].max() + 1, keys))
        item[rows] = lists[np.arange(len(at)), place[rows].clip(max=lists.shape[1] - 1)]
        same = lists == logged[:, None]
        found[rows] = np.where(same.any(1), same.argmax(1), -1)
        allowed[rows] = choices.count()
        open[rows] = choices.allow(logged)
    found[found >= np.maximum(size, place + 1)] = -1
    return Placements(item, found, allowed, open.astype(bool))
