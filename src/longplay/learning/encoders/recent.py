"""Each token's latest events."""

from functools import cached_property

import torch
from torch import Tensor

from longplay.learning.encoders.recurrence import running_max
from longplay.learning.tokens import EVENT, NEW_USER, Chunk

#: What a network keeps from one chunk to the next. Each tensor's first axis is the rows.
Carry = list[Tensor]


def empty_recent(rows: int, size: int) -> Carry:
    seen, step = (torch.zeros(rows, dtype=torch.long) for _ in range(2))
    return [torch.zeros(rows, size, dtype=torch.long), torch.zeros(rows, size), seen, step]


class RecentEvents:
    """A window for each token of a chunk. The windows are copied out only if they are read."""

    def __init__(self, chunk: Chunk, carry: Carry) -> None:
        items, signals, seen, step = carry
        (length, rows), self._size = chunk.kind.shape, items.shape[1]
        is_event = chunk.kind == EVENT
        count = is_event.cumsum(0)
        #: (L, B) the user's events so far, and this episode's.
        self.seen = count - running_max(torch.where(chunk.kind == NEW_USER, count, -seen))
        self.step = count - running_max(torch.where(is_event, -step, count))

        # A row's buffer runs newest first: this chunk's events, then the carried. Markers go to 0.
        place, width = length + 1 - count, length + 1 + self._size
        slot = (place * is_event).T
        self._newest = place + torch.arange(0, rows * width, width, device=count.device)
        self._items, self._signals = (
            torch.constant_pad_nd(old, (length + 1, 0)).scatter_(1, slot, new.T).flatten()
            for old, new in ((items, chunk.item), (signals, chunk.signal))
        )

    @cached_property
    def item(self) -> Tensor:
        """(L, B, size), newest first. Only the first `seen` are this user's."""
        return self._windows(self._items, self._newest)

    @cached_property
    def signal(self) -> Tensor:
        return self._windows(self._signals, self._newest)

    def carry(self) -> Carry:
        last = self._newest[-1]
        windows = [self._windows(buffer, last) for buffer in (self._items, self._signals)]
        return [*windows, self.seen[-1], self.step[-1]]

    def _windows(self, buffer: Tensor, newest: Tensor) -> Tensor:
        windows = buffer.unfold(0, self._size, 1)
        return windows.index_select(0, newest.flatten()).view(*newest.shape, self._size)
