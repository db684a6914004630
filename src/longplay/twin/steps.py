"""Histories as the simulator reads them: one step for each slate of recommendations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from longplay.mdp.histories import Histories, changes, offsets_of
from longplay.mdp.rules import Rules


class Slates(NamedTuple):
    """Each field is (steps, places)."""

    slot: Tensor  # the item's row in the simulator's tables
    exposure: Tensor  # the chance that the place was looked at; 0 for an empty one
    feedback: Tensor  # tamed, as `Feedback.tamed` gives it


@dataclass(frozen=True)
class Steps:
    """Each episode's slates, then one empty step that stands for the moment after them.

    A history whose last episode is over has one more episode, of the empty step alone.
    Users' own choices are no steps: they tell who the user is, and change nothing.
    """

    slates: Slates
    starts: np.ndarray  # (steps,) whether it starts an episode
    row: np.ndarray  # (steps,) the history that it belongs to
    event: np.ndarray  # (steps,) its first event; for an empty step, the end of the episode
    of_event: np.ndarray  # (events,) its own step, or for an own choice the next one

    @classmethod
    def of(
        cls,
        histories: Histories,
        rules: Rules,
        slots: np.ndarray,
        exposure: np.ndarray | None = None,
    ) -> Steps:
        """`slots` has each item's slot. A slate longer than the usual one makes several steps."""
        width, size = len(rules.slate), len(histories.item)
        picks = np.flatnonzero(~own_choices(histories) & (histories.item < len(slots)))
        group = (histories.episode if histories.leads is None else histories.slate)[picks]
        place = _places(changes(group)) % width
        leads = picks[place == 0]
        fresh = ~histories.open | (histories.lengths == 0)
        fresh_before = offsets_of(fresh)[:-1]
        # Every earlier episode, and every earlier fresh one, has put in one empty step.
        of_event = np.searchsorted(leads, np.arange(size)) + histories.episode
        of_event += fresh_before[histories.row]
        of_event[picks[place > 0]] = of_event[leads][np.cumsum(place == 0)[place > 0] - 1]

        bounds = histories.episode_offsets
        total = len(leads) + len(bounds) - 1 + fresh.sum()
        firsts = of_event[bounds[:-1]]
        empty = firsts + np.diff(np.searchsorted(leads, bounds))
        starts, event = np.ones(total, bool), np.zeros(total, np.int64)
        row, filled = np.zeros(total, np.int64), np.zeros(total, bool)
        for at, events, rows in (
            (of_event[leads], leads, histories.row[leads]),
            (empty, bounds[1:], histories.row[bounds[:-1]]),
        ):
            starts[at], filled[at], event[at], row[at] = False, True, events, rows
        starts[firsts] = True
        row[~filled], event[~filled] = np.flatnonzero(fresh), histories.offsets[1:][fresh]

        def table(values: np.ndarray, kind: type) -> Tensor:
            cells: np.ndarray = np.zeros((total, width), kind)
            cells[of_event[picks], place] = values
            return torch.from_numpy(cells)

        slates = Slates(
            table(slots[histories.item[picks]], np.int64),
            table(rules.exposure_at(place) if exposure is None else exposure[picks], np.float32),
            table(rules.feedback.tamed(histories.feedback[picks]), np.float32),
        )
        return cls(slates, starts, row, event, of_event)

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def last(self) -> np.ndarray:
        """Each history's last step, which is the moment of its next pick."""
        return np.flatnonzero(np.diff(self.row, append=-1))


def own_choices(histories: Histories) -> np.ndarray:
    """In a log that holds recommendations, an event is one unless it is marked."""
    return np.zeros(len(histories.item), bool) if histories.own is None else histories.own


def _places(starts: np.ndarray) -> np.ndarray:
    """
    >>> _places(np.array([True, False, False, True])).tolist()
    [0, 1, 2, 0]
    """
    index = np.arange(len(starts))
    return index - np.maximum.accumulate(index * starts)
