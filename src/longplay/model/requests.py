"""One user's request, and its events in integers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.mdp.events import Events
from longplay.mdp.feedback import Feedback
from longplay.model.event_merge import NEW

ANONYMOUS = "anonymous"


class Event(NamedTuple):
    item: str
    feedback: float | None = None
    time: int | None = None  # nanoseconds since 1970
    episode: str | None = None
    slate: str | None = None
    position: int | None = None


_TYPES = (pl.String, pl.Float64, pl.Int64, pl.String, pl.String, pl.Int16)


@dataclass(frozen=True)
class Request:
    """All that is said of a user. One with no id has no stored events."""

    user: str | None = None
    history: Sequence[Event] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    context: Mapping[str, Any] = field(default_factory=dict)

    def log(self) -> Log | None:
        """The history, as the reader would give it."""
        frame = pl.DataFrame(
            self.history, dict(zip(Event._fields, _TYPES, strict=True)), orient="row"
        )
        filled = [column.name for column in frame if column.count()]
        return Log(frame[filled], name="The history") if filled else None

    def encode(self, user: IdMap, items: IdMap, rule: Feedback) -> Events | None:
        """The history in integers. None if it takes the reader to find its slates or its order."""
        if (slates := _in_slates(self.history)) is None:
            return None
        item, feedback, time, episode, slate, _ = zip(*chain(*slates), strict=True)
        own, sessions = np.array([name is None for name in slate]), IdMap(episode)
        blank = np.isnan(values := np.array(feedback, np.float32))
        values[blank] = rule.usual * (own | blank.all())[blank]  # no answer in a slate is no click
        leads = np.array([place == 0 for slate in slates for place in range(len(slate))])
        return Events(
            user,
            items,
            sessions,
            offsets=np.array([0, len(item)]),
            item=items.indices(item),
            feedback=values,
            part=np.full(len(item), NEW, np.uint8),
            time=None if time[0] is None else np.array(time),
            session=sessions.indices(episode) if len(sessions) else None,
            leads=None if leads.all() else leads,
            own=own if own.any() and not own.all() else None,
        )


def _in_slates(events: Sequence[Event]) -> list[list[Event]] | None:
    """Slates in time order, each from its top. An event in none is alone in its own."""
    # An event with no time has that of the one before it.
    time = next((event.time for event in events if event.time is not None), None)
    events = [e._replace(time=(time := time if e.time is None else e.time)) for e in events]
    runs = groupby(events, lambda event: event.slate or object())
    slates = [
        sorted(run, key=lambda e: (e.position is None, e.position, e.item)) for _, run in runs
    ]
    named, times = [s[0].slate for s in slates if s[0].slate], [s[0].time or 0 for s in slates]
    ignored = not named and any(event.feedback == 0 for event in events)
    if time is not None and not _distinct(times) and (ignored or times != sorted(times)):
        return None  # the ties may be slates, or be listed newest first
    if not _distinct(named) or not all(map(_is_one_list, slates)):
        return None
    return sorted(slates, key=lambda slate: slate[0].time or 0)


def _is_one_list(slate: list[Event]) -> bool:
    return len(slate) == 1 or (
        len({(event.time, event.episode) for event in slate}) == 1
        and _distinct([event.item for event in slate])
        and _distinct([event.position for event in slate if event.position is not None])
    )


def _distinct(values: list[Any]) -> bool:
    return len(set(values)) == len(values)
