"""Where episodes start, and which of them really ended."""

from typing import Literal

import numpy as np
import polars as pl

from longplay.datasets.durations import PAUSE
from longplay.errors import LongplayError
from longplay.mdp.events import Events

EpisodeRule = Literal["column", "pause", "user"]


def episode_starts(events: Events, rule: EpisodeRule) -> np.ndarray:
    """Whether each event starts an episode."""
    starts = np.zeros(len(events), bool)
    if rule == "column":
        if events.session is None:
            raise LongplayError("episode=column needs a session column: --columns episode=NAME.")
        starts[1:] = events.session[1:] != events.session[:-1]
    if rule == "pause" and events.time is None:
        raise LongplayError("episode=pause needs times. Use episode=user, or --columns time=NAME.")
    if rule != "user" and events.time is not None:
        gaps = np.diff(events.time)
        paused = np.abs(gaps, out=gaps) >= PAUSE
        # Pauses also part the events for which a session column names no session.
        if rule == "column" and events.session is not None:
            paused &= events.session[1:] < 0
        starts[1:] |= paused
    starts[events.offsets[:-1][events.lengths > 0]] = True
    return starts


def default_episode_rule(events: Events) -> EpisodeRule:
    if events.session is not None:
        return "column"
    if events.time is None:
        return "user"
    lengths = np.diff(np.flatnonzero(episode_starts(events, "pause")), append=len(events))
    return "pause" if 2 * lengths[lengths >= 3].sum() >= len(events) else "user"


def terminations(events: Events, rule: EpisodeRule, visible: np.ndarray) -> np.ndarray:
    """For each `visible` event, whether its episode is known to have ended with it.

    An episode that goes on among the other events, or that stops within a pause of the last
    visible time, was only truncated. So is every `user` episode.
    """
    if rule == "user":
        return np.zeros(visible.sum(), bool)
    ended = np.append(episode_starts(events, rule)[1:], True)
    if rule == "column" and events.session is not None:  # a session may resume after another
        last = pl.Series(events.user.astype(np.int64) << 32 | events.session + 1).is_last_distinct()
        ended &= last.to_numpy() | (events.session < 0)
    if events.time is not None:
        ended &= events.time <= events.time[visible].max() - PAUSE
    return ended[visible]
