from dataclasses import replace

import numpy as np

from longplay.mdp.histories import Histories
from longplay.mdp.rules import Rules
from longplay.twin.steps import Steps

SLOTS = np.arange(10) + 1
PAIRS = Rules(slate=(1.0, 0.5), exposure=(1.0, 0.5))


def test_slates_own_choices_and_episodes_by_hand():
    """The first user: a slate of three, an own choice, and in a new episode a slate of one."""
    histories = replace(
        Histories.of([[0, 1, 2, 3, 4], [], [5]]),
        open=np.array([True, False, False]),
        starts=np.array([1, 0, 0, 0, 1, 1], bool),
        leads=np.array([1, 0, 0, 1, 1, 1], bool),
        own=np.array([0, 0, 0, 1, 0, 0], bool),
    )
    steps, none = Steps.of(histories, PAIRS, SLOTS), [0, 0]
    assert steps.slates.slot.tolist() == [
        [1, 2],
        [3, 0],
        none,
        [5, 0],
        none,
        none,
        [6, 0],
        none,
        none,
    ]
    assert steps.slates.exposure[:3].tolist() == [[1, 0.5], [1, 0], none]
    assert steps.starts.tolist() == [1, 0, 0, 1, 0, 1, 1, 0, 1]
    assert steps.row.tolist() == [0, 0, 0, 0, 0, 1, 2, 2, 2]
    assert steps.event.tolist() == [0, 2, 4, 4, 5, 5, 5, 6, 6]
    assert steps.of_event.tolist() == [0, 0, 1, 2, 3, 6]
    assert steps.last.tolist() == [4, 5, 8]


def test_rows_that_name_no_slate_fill_the_usual_one_and_unknown_items_are_passed_over():
    steps = Steps.of(Histories.of([[0, 77, 1, 2]]), PAIRS, SLOTS)
    assert steps.slates.slot.tolist() == [[1, 2], [3, 0], [0, 0]]
