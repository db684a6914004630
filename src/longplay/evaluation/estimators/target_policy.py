"""What an estimator is given, and what its policy would have shown in each logged row's place."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from longplay.evaluation.replay import Replay, along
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
    #: For a server's log, its requests.
    replay: Replay | None = None


@dataclass(frozen=True)
class Placements:
    """One entry for each logged row."""

    item: np.ndarray  # what the policy puts in the row's place, or -1
    place: np.ndarray  # where it puts the logged item, or -1
    chance: np.ndarray  # that a draw of its exploration puts the logged item in any one place
    drawn: np.ndarray  # the item that one such draw puts in the row's place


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
    size, rng = np.maximum(size, place + 1), np.random.default_rng(selector.seed)
    (item, found, drawn), chance = np.zeros((3, len(events)), int), np.zeros(len(events))
    for at, scores, choices, ruled in along(
        target.policy, selector, target.seen, histories, events, target.replay
    ):
        rows, logged = np.searchsorted(events, at), histories.item[at]
        keys = histories.first_of_slate(at)
        columns, each = ruled.top(scores, choices, size[rows].max(), keys), np.arange(len(at))
        lists = choices.at(columns)
        item[rows] = lists[each, place[rows].clip(max=lists.shape[1] - 1)]
        same = lists == logged[:, None]
        found[rows] = np.where(same.any(1), same.argmax(1), -1)
        if selector.exploration.share:
            greedy = np.where(np.arange(columns.shape[1]) < size[rows, None], columns, -1)
            draws = ruled.draws(scores, choices, greedy)
            chance[rows] = draws.chances[each, choices.column_of(logged)] * choices.allow(logged)
            drawn[rows] = choices.at(draws.one_each(rng)[:, None])[:, 0]
    found[found >= size] = -1
    return Placements(item, found, chance, drawn)
