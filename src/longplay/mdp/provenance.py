"""Whether a log shows recommendations, or users' own choices."""

from typing import Literal, NamedTuple

import numpy as np

from longplay.mdp.episodes import default_episode_rule, episode_starts
from longplay.mdp.events import Events
from longplay.mdp.feedback import Feedback

#: What a user may set.
Recommended = Literal["auto", "yes", "no"]
#: The user said so; the log itself says so; or it only looks so.
Basis = Literal["set", "recorded", "inferred"]

_IGNORED, _FEWEST_IGNORED = 0.05, 10  # rows. Fewer may be own choices that were given up at once.
_POOR = 1 / 3  # of ratings. In MovieLens a fifth are in the scale's lower half.
_TIED = 0.05  # of the steps within episodes
_LONG_TAIL = 1.9  # nats


class Provenance(NamedTuple):
    recommended: bool
    basis: Basis
    reason: str


def decide_provenance(events: Events, feedback: Feedback, given: Recommended) -> Provenance:
    """Own choices unless there is evidence: people would not have taken just anything instead."""
    if events.own is not None and events.own.all():
        return Provenance(False, "recorded", "every row is marked as an own choice")
    if given != "auto":
        return Provenance(given == "yes", "set", f"recommended={given} is set")
    if record := _record_of_a_recommender(events, feedback):
        return Provenance(True, "recorded", record)
    if feedback.kind == "rating":
        poor = (feedback.stars(events.feedback) <= 2.5).mean()
        if poor > _POOR:
            reason = f"{poor:.0%} of ratings are poor, and people mostly like what they choose"
            return Provenance(True, "inferred", reason)
    if sign := _sign_of_own_choices(events, feedback):
        return Provenance(False, "inferred", f"nothing records a recommender, and {sign}")
    return Provenance(True, "inferred", "sessions draw evenly on a shortlist of items, like a feed")


def _record_of_a_recommender(events: Events, feedback: Feedback) -> str | None:
    if events.own is not None:
        return f"{1 - events.own.mean():.0%} of rows are marked as recommended"
    if events.propensity is not None:
        return "it has propensities"
    if events.leads is not None or events.position is not None:
        return "it has slates or positions"
    ignored = feedback.ignored(events.feedback)
    if ignored.sum() >= max(_IGNORED * len(events), _FEWEST_IGNORED):
        return f"{ignored.mean():.0%} of rows were shown and ignored"
    return None


def _sign_of_own_choices(events: Events, feedback: Feedback) -> str | None:
    """A way in which the log is unlike a feed that plays one item after another."""
    if feedback.kind == "none":
        return "every row was taken"
    if (rule := default_episode_rule(events)) == "user":
        return "its events do not come in sessions"
    within = ~episode_starts(events, rule)[1:]
    if events.time is not None and within.any():
        tied = (np.diff(events.time) == 0)[within].mean()
        if tied > _TIED:
            return f"{tied:.0%} of a session's events were entered together with the one before"
    if (gap := popularity_gap(events.item)) > _LONG_TAIL:
        return f"a typical event's item is {np.exp(gap):.0f} times rarer than the most popular"
    return None


def popularity_gap(items: np.ndarray) -> float:
    """The mean over events of log(the greatest count of any item / the count of the event's item).

    By hand: four events are of the top item, and two are of items four times rarer.

    >>> round(popularity_gap(np.array([0, 0, 0, 0, 1, 2])) / np.log(4).item(), 4)
    0.3333
    """
    counts = np.bincount(items)
    return float(np.log(counts.max() / counts[items]).mean())
