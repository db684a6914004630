"""Each token's latest events."""

from dataclasses import dataclass

import torch
from torch import Tensor

from longplay.learning.recurrence import running_max
from longplay.learning.tokens import EVENT, NEW_USER, Chunk

#: What a network keeps from one chunk to the next. Each tensor's first axis is the rows.
Carry = list[Tensor]


@dataclass(frozen=True)
class Recent:
    item: Tensor  # (L, B, size), newest first; only the first `seen` are this user's
    signal: Tensor  # (L, B, size)
    seen: Tensor  # (L, B) the user's events so far
    step: Tensor  # (L, B) this episode's events so far


def empty_recent(rows: int, size: int) -> Carry:
    counts = torch.zeros(rows, dtype=torch.long)
    return [
        torch.zeros(rows, size, dtype=torch.long),
        torch.zeros(rows, size),
        counts,
        counts.clone(),
    ]


def recall(chunk: Chunk, carry: Carry) -> tuple[Recent, Carry]:
    items, signals, seen, step = carry
    (length, rows), size = chunk.kind.shape, items.shape[1]
    is_event = chunk.kind == EVENT
    count = is_event.cumsum(0)
    # A row's buffer runs newest first: this chunk's events, then the carried ones. Markers go to 0.
    slot = ((length + 1 - count) * is_event).T
    lane = torch.arange(rows, device=count.device) * (length + 1 + size)
    newest = (lane + length + 1 - count).flatten()

    def latest(old: Tensor, new: Tensor) -> Tensor:
        buffer = torch.cat([old.new_zeros(rows, length + 1).scatter_(1, slot, new.T), old], 1)
        return buffer.flatten().unfold(0, size, 1).index_select(0, newest).view(length, rows, size)

    def since(reset: Tensor, before: Tensor) -> Tensor:
        return count - running_max(torch.where(reset, count, -before))

    recent = Recent(
        latest(items, chunk.item),
        latest(signals, chunk.signal),
        since(chunk.kind == NEW_USER, seen),
        since(~is_event, step),
    )
    return recent, [recent.item[-1], recent.signal[-1], recent.seen[-1], recent.step[-1]]
