"""What each user has done lately: written to the store and the log, and read for their next list."""

import hashlib
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from fastapi.concurrency import run_in_threadpool
from pydantic_core import from_json, to_json

from longplay.datasets.durations import PAUSE
from longplay.errors import LongplayError, logger
from longplay.model.requests import MAX_HISTORY, LiveEvent, Request
from longplay.server.feedback_scale import Answer, FeedbackScale
from longplay.server.journal import Journal
from longplay.server.messages import FeedbackRequest, UserEvent
from longplay.server.stores.protocol import Entry, Store, StoreError

#: A decision's id: its time, its owner if it has one, and a random part. So feedback finds both in
#: any copy of the server, even if the store was down when the decision was made.
_DECISION = re.compile(r"([0-7][0-9a-f]{15})-([0-9a-f]{24})?-[0-9a-f]{8}")


class Shown(NamedTuple):
    """What the store keeps of a decision."""

    items: list[str]
    episode: str | None = None
    is_slate: bool = False
    arm: str | None = None


class _Signal(NamedTuple):
    """What the store keeps of an event, or of one answer to a pick."""

    time: int  # of the event, or of the pick's decision
    received: int
    item: str
    feedback: float
    event: str | None
    episode: str | None
    decision: str | None = None
    #: The picks that count as shown with it: a slate's, or else the first.
    shown: Sequence[str] = ()
    is_slate: bool = False


def owner_of(user: str | None, episode: str | None = None) -> str:
    """The store's key for a user, or else for an anonymous episode; empty for neither."""
    if not (name := user or episode):
        return ""
    kind = b"user" if user else b"episode"
    return hashlib.blake2b(name.encode(), digest_size=12, person=kind).hexdigest()


def decision_id(owner: str, now: int) -> str:
    return f"{now:016x}-{owner}-{secrets.token_hex(4)}"


class LiveState:
    """A write goes to the store, then to the log, and is acknowledged only once both have it."""

    def __init__(self, store: Store, journal: Journal | None) -> None:
        self.store, self.journal, self.is_down = store, journal, False

    async def events_before(self, request: Request, scale: FeedbackScale) -> list[LiveEvent]:
        """No events while the store is down, so that lists are still served."""
        if owner := owner_of(request.user, request.episode):
            with suppress(StoreError):
                return _in_order(await self._signals(owner), scale)
        return []

    async def events_of(self, user: str, scale: FeedbackScale) -> list[LiveEvent]:
        return _in_order(await self._signals(owner_of(user)), scale)

    async def add_decision(self, owner: str, decision: str, shown: Shown) -> None:
        if owner:
            with suppress(StoreError):
                entry = Entry(owner, decision, to_json(shown))
                await self._call(self.store.put, "decisions", [entry], True)

    async def add_events(self, events: Sequence[UserEvent], scale: FeedbackScale) -> int:
        """How many were new. A repeat is logged again as it first was, in case that was cut short."""
        entries, now = [], time.time_ns()
        for received, event in enumerate(events, now):
            when = received if event.time is None else event.time
            signal = _Signal(when, received, event.item, *scale.read(event.feedback), event.episode)
            id = event.id or secrets.token_hex(8)
            entries.append(Entry(owner_of(event.user), id, to_json(signal)))
        earlier = await self._call(self.store.put, "events", entries, False)
        if self.journal:
            lines = [
                _event_line(event.user, entry.id, _Signal(*from_json(held or entry.value)))
                for event, entry, held in zip(events, entries, earlier, strict=True)
            ]
            await run_in_threadpool(self.journal.events, lines, scale.kind)
        return earlier.count(None)

    async def add_feedback(self, request: FeedbackRequest, scale: FeedbackScale) -> Shown | None:
        """Gives the decision, if this is its first positive answer."""
        answer, now, clicked = scale.read(request.feedback), time.time_ns(), None
        ours = _DECISION.fullmatch(request.decision)
        shown_at, owner = (int(ours[1], 16), ours[2]) if ours else (None, None)
        if owner and shown_at:
            held = await self._call(self.store.get, "decisions", owner, request.decision)
            shown = Shown(*from_json(held)) if held else Shown([request.item])
            if request.item not in shown.items:
                raise LongplayError(f"The item {request.item!r} was not in that decision's list.")
            together = shown.items if shown.is_slate else shown.items[:1]
            signal = _Signal(shown_at, now, request.item, *answer, shown.episode)._replace(
                decision=request.decision, shown=together, is_slate=shown.is_slate
            )
            # No event's id has a null. The same answer again takes its own place.
            entry = Entry(owner, f"\0{request.decision}{(request.item, *answer)}", to_json(signal))
            await self._call(self.store.put, "events", [entry], True)
            if answer.feedback > 0:
                mark = Entry(owner, f"\0{request.decision}", b"1")
                is_first = await self._call(self.store.put, "decisions", [mark], False) == [None]
                clicked = shown if is_first else None
        elif answer.feedback > 0:
            clicked = Shown([request.item])
        if self.journal:
            line = request.decision, request.item, *answer, shown_at
            await run_in_threadpool(self.journal.feedback, *line)
        return clicked

    async def forget(self, user: str) -> None:
        await self._call(self.store.delete, owner_of(user))
        if self.journal:
            await run_in_threadpool(self.journal.forget, user)

    def close(self) -> None:
        self.store.close()
        if self.journal:
            self.journal.close()

    async def _signals(self, owner: str) -> list[_Signal]:
        values = await self._call(self.store.values, "events", owner)
        return sorted(
            map(_Signal._make, from_json(b"[%b]" % b",".join(values))), key=lambda each: each[:2]
        )

    async def _call[T](self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            is_remote = self.store.remote
            found = await run_in_threadpool(method, *arguments) if is_remote else method(*arguments)
        except StoreError as error:
            if not self.is_down:
                logger.error(f"The store is down, so writes are refused: {error}")
            self.is_down = True
            raise
        if self.is_down:
            logger.info("The store answers again.")
        self.is_down = False
        return found


def _event_line(user: str, id: str, signal: _Signal) -> dict[str, Any]:
    line = {"id": id, "user": user, "episode": signal.episode, "item": signal.item}
    times = {"time": signal.received, "happened_at": signal.time}
    return line | {"feedback": signal.feedback, "event": signal.event} | times


def _in_order(signals: list[_Signal], scale: FeedbackScale) -> list[LiveEvent]:
    """As the log's reader will give them, but with no decision that went unanswered."""
    steps = defaultdict[str | int, list[_Signal]](list)
    for number, signal in enumerate(signals):
        steps[signal.decision or number].append(signal)
    events: list[LiveEvent] = []
    for first, *later in steps.values():
        if first.decision:
            events += _answered_picks([first, *later], scale)
        else:
            goes_on = events and not first.episode and first.time - events[-1].time < PAUSE
            episode = events[-1].episode if goes_on else first.episode
            events.append(LiveEvent(first.item, first.feedback, first.time, episode))
    return events[-MAX_HISTORY:]


def _answered_picks(signals: list[_Signal], scale: FeedbackScale) -> list[LiveEvent]:
    """A whole slate, if any of it was answered. Outside one, any pick but the first is an own choice."""
    answers, first = defaultdict[str, list[Answer]](list), signals[0]
    for signal in signals:
        answers[signal.item].append(Answer(signal.feedback, signal.event))
    feedback = dict.fromkeys(first.shown if first.is_slate else (), 0.0)
    feedback |= {item: scale.combined(each) for item, each in answers.items()}
    places = {item: place for place, item in enumerate(first.shown)}
    return [
        LiveEvent(item, value, first.time, first.episode, places.get(item, None if value else 0))
        for item, value in feedback.items()
    ]
