"""Score any policy at the logged states of a trajectory."""

from collections.abc import Iterator

import numpy as np

from longplay.mdp.histories import Histories, ranges
from longplay.mdp.policy import SCORE_BUDGET, Policy, ScoresAlong, batches


def scores_along(
    policy: Policy, histories: Histories, events: np.ndarray, n_items: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """`ScoresAlong.scores_along` for any policy. `events` are in ascending order."""
    firsts, shared = np.unique(histories.first_of_slate(events), return_index=True)
    if isinstance(policy, ScoresAlong):
        found = policy.scores_along(histories, firsts)
    else:
        found = step_along(policy, histories, firsts, n_items)
    if histories.leads is None:
        yield from found
        return
    bounds = np.append(shared, len(events))
    for at, scores in found:  # each slate is scored once, for all its events
        slates = np.searchsorted(firsts, at)
        begin, end = bounds[slates], bounds[slates + 1]
        sharing, rows = events[ranges(begin, end)], np.repeat(np.arange(len(at)), end - begin)
        for part in batches(len(rows), n_items):
            yield sharing[part], scores[rows[part]]


def step_along(
    policy: Policy, histories: Histories, events: np.ndarray, n_items: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Start at each run of consecutive events in an episode, and observe them one by one."""
    # An unknown item leaves the state as it was, so events share scores up to the next known one.
    first, lengths = runs(histories, events)
    known = np.append(np.flatnonzero(histories.item < n_items), len(histories.item))
    for batch in history_batches(histories, first, n_items):
        at, end = first[batch], first[batch] + lengths[batch]
        state = policy.start(histories.before(at).known(n_items))
        while True:
            scores = policy.scores(state)
            following = known[np.searchsorted(known, at)]
            stop = np.minimum(following + 1, end)
            sharing, rows = ranges(at, stop), np.repeat(np.arange(len(at)), stop - at)
            for part in batches(len(rows), n_items):
                yield sharing[part], scores[rows[part]]
            going = np.flatnonzero(stop < end)
            if not len(going):
                break
            seen, at, end = following[going], stop[going], end[going]
            state = policy.observe(state[going], histories.item[seen], histories.feedback[seen])


def runs(histories: Histories, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first event and the length of each unbroken stretch of `events` in one episode."""
    begins = np.flatnonzero((np.diff(events, prepend=-2) != 1) | histories.starts[events])
    return events[begins], np.diff(begins, append=len(events))


def history_batches(histories: Histories, events: np.ndarray, n_items: int) -> Iterator[slice]:
    """Slices of `events` for which both the scores and the copied histories fit the budget."""
    cost = np.maximum(events - histories.offsets[histories.row[events]], n_items)
    bounds = np.flatnonzero(np.diff(np.cumsum(cost) // SCORE_BUDGET, prepend=-1))
    return (slice(a, b) for a, b in zip(bounds, [*bounds[1:], len(events)], strict=False))
