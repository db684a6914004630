"""Histories as one stream of tokens, and the lanes in which training reads it.

A marker token comes before each episode. The network's output at any token is a state, and the
token after it, if that is an event, is the action taken there. So one pass gives every state and
every next state, and the state after an episode's last event is kept apart from the next one's first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from longplay.compiled import kernel
from longplay.mdp.histories import Histories, offsets_of
from longplay.mdp.policy import Domain

EVENT, NEW_EPISODE, NEW_USER = 0, 1, 2
#: Only in exported models: an event that the user chose for themselves.
OWN_CHOICE = 3


@dataclass(frozen=True)
class Chunk:
    """Consecutive tokens of several users. Each field is (length, rows)."""

    kind: Tensor
    item: Tensor  # 0 at markers
    signal: Tensor  # the default reward; 0 at markers
    user: Tensor  # index + 1, or 0 for an unknown user
    #: (length, rows, features) codes of the request that follows each token.
    context: Tensor | None = None


class Tokens:
    """Row `b` of the histories has the tokens `offsets[b]:offsets[b + 1]`."""

    def __init__(self, histories: Histories, domain: Domain, device: torch.device) -> None:
        known = histories.item < domain.n_items  # an unknown item gets no token
        closed = ~histories.open | (histories.lengths == 0)  # these rows end on a marker
        own = offsets_of(histories.starts.astype(np.int8) + known)
        extra = offsets_of(closed)
        self.offsets = own[histories.offsets] + extra
        #: The token just before each event's own.
        self.before = (own[:-1] + extra[histories.row] + histories.starts - 1).astype(np.int32)
        position = self.before[known] + 1
        kind = np.full(self.offsets[-1], NEW_EPISODE, np.int8)
        kind[self.offsets[:-1]], kind[position] = NEW_USER, EVENT
        event = np.full(len(kind), len(known), np.int32)
        event[position] = np.flatnonzero(known)
        user = np.repeat(histories.user.astype(np.int32) + 1, np.diff(self.offsets))
        self.device, self._kind = device, kind
        self.kind, self.event, self.user = (
            torch.from_numpy(a).to(device) for a in (kind, event, user)
        )
        self.item = self.per_event(histories.item)
        self.signal = self.per_event(domain.rules.feedback.reward(histories.feedback))
        self.context = None
        if domain.rules.context_features:
            codes = np.repeat(_next_context(histories, domain), np.diff(self.offsets), 0)
            if histories.contexts is not None:
                codes[self.before] = histories.contexts
            self.context = torch.from_numpy(codes).to(device)

    def per_event(self, values: np.ndarray) -> Tensor:
        """`values` on the device, with a zero at the place where `event` points for a marker."""
        return torch.from_numpy(np.append(values, values.dtype.type(0))).to(self.device)

    def opening_of(self, positions: np.ndarray) -> np.ndarray:
        """The marker that each token's episode begins with."""
        return self._markers[np.searchsorted(self._markers, positions, "right") - 1]

    @cached_property
    def _markers(self) -> np.ndarray:
        return np.flatnonzero(self._kind != EVENT)

    def chunk(self, positions: Tensor) -> Chunk:
        event = self.event.take(positions).long()
        item, user = self.item.take(event).long(), self.user.take(positions).long()
        context = None if self.context is None else self.context[positions].long()
        return Chunk(self.kind.take(positions), item, self.signal.take(event), user, context)


def _next_context(histories: Histories, domain: Domain) -> np.ndarray:
    """(rows, features) codes for each row's next pick: unknown, unless the histories have them."""
    if histories.context is None or not domain.rules.context_features:
        return np.zeros((len(histories), len(domain.rules.context_features)), np.int16)
    return histories.context


def lanes(
    offsets: np.ndarray, length: int, width: int, seed: int, turns: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Endless (length, width) token positions, with no padding.

    Each lane reads one user to their end and then takes the next from a shuffled queue, so that a
    chunk can start from the state that its lane's last chunk left. `turns` is how often each
    user is in the queue.
    """
    rng = np.random.default_rng(seed)
    cursor = rng.integers(offsets[-1], size=width)  # out of step, in case lanes share a user
    end = offsets[np.searchsorted(offsets, cursor, side="right")]
    users = np.flatnonzero(np.diff(offsets) > 1)  # those with an event after their marker
    users = users if turns is None else np.repeat(users, turns[users])
    queue, steps = np.empty(0, np.int64), 32
    most = steps * length * width  # users that one advance could take, and more
    while True:
        if len(queue) < most:
            queue = np.append(
                queue, rng.permuted(np.tile(users, (1 + 4 * most // len(users), 1)), axis=1)
            )
        positions, taken = _advance(cursor, end, queue, offsets, steps * length)
        queue = queue[taken:]
        yield from positions.reshape(steps, length, width)


@kernel
def _advance(
    cursor: np.ndarray, end: np.ndarray, queue: np.ndarray, offsets: np.ndarray, length: int
) -> tuple[np.ndarray, int]:
    positions, taken = np.empty((length, len(cursor)), np.int64), 0
    for step in range(length):
        for lane in range(len(cursor)):
            if cursor[lane] == end[lane]:
                cursor[lane] = offsets[queue[taken]]
                end[lane] = offsets[queue[taken] + 1]
                taken += 1
            positions[step, lane] = cursor[lane]
            cursor[lane] += 1
    return positions, taken
