from dataclasses import replace

import numpy as np

from longplay.mdp.histories import Histories


def test_dropping_events_keeps_the_episodes_bounds():
    histories = Histories.of([[0, 9, 1], [2, 9], [9]])
    histories = replace(histories, starts=np.array([1, 1, 0, 1, 1, 1], bool))
    known = histories.known(5)
    assert known.item.tolist() == [0, 1, 2]
    assert known.offsets.tolist() == [0, 2, 3, 3]
    assert known.starts.tolist() == [True, True, True]
    assert known.open.tolist() == [True, False, False]


def test_before_an_event():
    before = Histories.of([[5, 6, 7], [8]]).before(np.array([2, 3]))
    assert (before.item.tolist(), before.lengths.tolist()) == ([5, 6], [2, 0])
    assert before.open.tolist() == [True, False]
