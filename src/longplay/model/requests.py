"""One user's request, and its events in integers."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain, groupby
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field, ValidateAs, model_validator

from longplay.datasets.ids import IdMap
from longplay.datasets.log import Log
from longplay.mdp.events import Events
from longplay.mdp.feedback import Feedback
from longplay.model.event_merge import NEW
from longplay.selection.rules.id_lists import Id

ANONYMOUS = "anonymous"
MAX_HISTORY = 1000


def _nanoseconds(time: datetime) -> int:
    if not 1700 < time.year < 2250:
        raise ValueError(f"The time {time} is out of range.")
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1e6) * 1000


Number = Annotated[float, Field(ge=-1e30, le=1e30)]
Value = bool | int | float | Annotated[str, Field(max_length=512)] | None
#: Given as ISO 8601, or as seconds or milliseconds since 1970. With no zone, it is UTC.
Time = Annotated[int, ValidateAs(datetime, _nanoseconds)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Event(Message):
    item: Id
    feedback: Number | None = None
    time: Time | None = Field(None, description="ISO 8601, or epoch seconds or milliseconds.")
    episode: Id | None = None
    slate: Id | None = Field(None, description="Shared by the entries that were shown together.")
    position: int | None = Field(None, ge=0, le=1000)


class LiveEvent(NamedTuple):
    """One that the server was told of."""

    item: str
    feedback: float
    time: int
    episode: str | None = None
    #: Its place in the list that showed it, or None for the user's own choice.
    place: int | None = None


class Request(Message):
    """A user, by their id, their recent events, or both."""

    user: Id | None = None
    episode: Id | None = None
    history: list[Event] = Field([], max_length=MAX_HISTORY)
    attributes: dict[Id, Value] = Field({}, max_length=200, description="Over any that are stored.")
    context: dict[Id, Value] = Field({}, max_length=200, description="Such as the device.")

    #: The server adds these two: the user's live events, oldest first, and when it was asked.
    live: ClassVar[Sequence[LiveEvent]] = ()
    time: ClassVar[int] = 0

    @model_validator(mode="after")
    def _fill_events(self) -> Self:
        """An event with no time has that of the one before it; with no episode, the request's."""
        time = next((event.time for event in self.history if event.time is not None), None)
        if time is not None or self.episode:
            for event in self.history:
                event.time = time = time if event.time is None else event.time
                event.episode = event.episode or self.episode
        return self

    def after(self, live: Sequence[LiveEvent], time: int) -> Self:
        """With these live events. Of an item that the history has too, the history's word counts."""
        told = {event.item for event in self.history}
        untold = [event for event in live if event.item not in told]
        return self.model_copy(update={"live": untold, "time": time})

    def record(self) -> dict[str, Any]:
        """What `replayed` needs besides the user, the episode and the time."""
        history = [event.model_dump(exclude_none=True) for event in self.history]
        parts = {"history": history, "live": self.live, "attributes": self.attributes}
        return {name: part for name, part in (parts | {"context": self.context}).items() if part}

    @classmethod
    def replayed(cls, record: dict[str, Any], time: int, **fields: Any) -> Request:
        history = [Event.model_construct(**event) for event in record.get("history", ())]
        about = {name: record.get(name, {}) for name in ("attributes", "context")}
        request = cls.model_construct(history=history, **about, **fields)
        return request.after([LiveEvent(*event) for event in record.get("live", ())], time)

    def log(self) -> Log | None:
        """The live events that have feedback and the history, as the reader would give them."""
        rows = [e._asdict() | {"place": None} for e in self.live if e.feedback]
        if not (rows := rows + list(map(vars, self.history))):
            return None
        frame = pl.DataFrame(rows, infer_schema_length=None)
        return Log(frame[[column.name for column in frame if column.count()]], name="The history")

    def encode(self, user: IdMap, items: IdMap, rule: Feedback) -> Events | None:
        """Any history in integers. None if it takes the reader to find its slates or its order."""
        if not (slates := self.history and _in_slates(self.history)):
            return None
        rows = [(e.item, e.feedback, e.time, e.episode, e.slate) for e in chain(*slates)]
        item, feedback, time, episode, slate = zip(*rows, strict=True)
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


def _in_slates(events: list[Event]) -> list[list[Event]] | None:
    """Slates in time order, each from its top. An event in none is alone in its own."""
    runs = groupby(events, lambda event: event.slate or object())
    slates = [
        sorted(run, key=lambda e: (e.position is None, e.position, e.item)) for _, run in runs
    ]
    named, times = [s[0].slate for s in slates if s[0].slate], [s[0].time or 0 for s in slates]
    ignored = not named and any(event.feedback == 0 for event in events)
    if events[0].time is not None and not _distinct(times) and (ignored or times != sorted(times)):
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
