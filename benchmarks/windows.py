"""A longplay data set as peers take it: windows of 10 events for d3rlpy, sequences for RePlay."""

import numpy as np

WINDOW = 10


def windows(histories, feedback, ends, rows):
    """The items (from 1) and rewards of the 10 events before each of `ends`."""
    index = ends[:, None] - np.arange(WINDOW, 0, -1)
    inside = index >= histories.offsets[rows][:, None]
    items = (histories.item[index] + 1) * inside
    rewards = feedback.reward(histories.feedback)[index] * inside
    return np.hstack([items, rewards]).astype(np.float32)


def transitions(dataset):
    train = dataset.training()
    histories = train.histories
    last = np.append(histories.starts[1:], True)
    return {
        "states": windows(histories, train.feedback, np.arange(len(train)), histories.row),
        "actions": histories.item,
        "rewards": train.rewards(),
        "terminals": train.terminated,
        "timeouts": last & ~train.terminated,
    }


def last_states(dataset):
    """Each user's window just before their test event, under the `last` split."""
    seen = dataset.validation().trajectories
    rows = np.arange(len(seen.histories))
    return windows(seen.histories, seen.feedback, seen.histories.offsets[1:], rows)


def sequences(dataset):
    """Each user's training items, and those up to their test event."""
    train, seen = dataset.training().histories, dataset.validation().trajectories.histories
    return {
        "item": train.item,
        "offsets": train.offsets,
        "seen": seen.item,
        "seen_offsets": seen.offsets,
    }
