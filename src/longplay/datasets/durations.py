"""Lengths of time, in nanoseconds."""

SECOND = 10**9
#: So long without an event ends an episode.
PAUSE = 20 * 60 * SECOND
