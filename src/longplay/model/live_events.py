"""Join the events that a server has lately seen of a user to those that a model stores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from longplay.datasets.durations import PAUSE
from longplay.datasets.ids import IdMap
from longplay.mdp.events import Events
from longplay.mdp.histories import changes
from longplay.mdp.rules import Rules
from longplay.model.event_merge import NEW, matches
from longplay.model.requests import LiveEvent, Request


def not_held(stored: Events, request: Request) -> Sequence[LiveEvent]:
    """The request's live events, less those that are stored as they are.

    The last stays while its episode goes on, to show that it does.
    """
    live, user = request.live, stored.users.indices([request.user])[0]
    if user < 0 or stored.time is None:
        return live
    rows = np.arange(*stored.offsets[user : user + 2])
    rows = rows[stored.time[rows] >= live[0].time]
    columns = stored.item[rows], stored.feedback[rows], stored.time[rows]
    held = set(zip(*(column.tolist() for column in columns), strict=True))
    items = stored.items.indices([event.item for event in live]).tolist()
    values = np.array([event.feedback for event in live], np.float32).tolist()
    times = [event.time for event in live]
    needed = {row[-1] for row in zip(items, values, times, strict=True) if row not in held}
    needed |= {times[-1]} if goes_on(request) else set()
    return [event for event in live if event.time in needed]


def goes_on(request: Request) -> bool:
    """Whether the request is in the episode of its last live event."""
    last = request.live[-1]
    if request.episode and last.episode:
        return request.episode == last.episode
    return request.time - last.time < PAUSE


def encode_live(request: Request, stored: Events, history: Events | None, rules: Rules) -> Events:
    """The live events and then any history, in integers. `stored` are the one user's."""
    item, feedback, time, episode, place = zip(*request.live, strict=True)
    values, sessions = np.array(feedback, np.float32), IdMap(episode)
    # To a model that knows only own choices, a pick that was taken is like one.
    own = np.array([each is None or not rules.recommended for each in place]) & (values != 0)
    leads = np.array([not each for each in place]) | changes(np.array(time))
    live = Events(
        stored.users,
        stored.items,
        sessions,
        offsets=np.array([0, len(item)]),
        item=stored.items.indices(item),
        feedback=values,
        part=np.full(len(item), NEW, np.uint8),
        time=np.array(time),
        session=sessions.indices(episode),
        leads=None if leads.all() else leads,
        own=None if stored.own is None and (own != rules.recommended).all() else own,
    )
    return live if history is None else _then(live, history, request, rules)


def corrected(stored: Events, new: Events) -> Events:
    """With the feedback that came after the model was trained."""
    if not len(stored) or stored.time is None or new.time is None:
        return stored
    found = matches((stored.item, new.item), (stored.time, new.time))
    feedback = stored.feedback.copy()
    feedback[found[found >= 0]] = new.feedback[found >= 0]
    passed_over = None if stored.passed_over is None else stored.passed_over & (feedback == 0)
    return replace(stored, feedback=feedback, passed_over=passed_over)


def _then(live: Events, history: Events, request: Request, rules: Rules) -> Events:
    """What the history does not say is filled so that it has just happened."""
    assert live.session is not None
    size, sessions = len(history), live.sessions.extended(history.sessions.ids)
    session = np.full(size, live.session[-1] if goes_on(request) else -1)
    if history.session is not None:
        session = np.append(sessions.indices(history.sessions.ids), -1)[history.session]
    time = np.full(size, request.time) if history.time is None else history.time
    history = replace(history, time=time, session=session)
    if (live.own is None) != (history.own is None):
        live, history = (
            replace(e, own=np.full(len(e), not rules.recommended)) if e.own is None else e
            for e in (live, history)
        )
    return replace(live.followed_by(history), sessions=sessions)
