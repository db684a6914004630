"""Read histories of any lengths with a trunk, doing no more for a token than its use needs."""

from collections.abc import Iterator

import numpy as np
import torch

from longplay.learning.encoders.recent import Carry
from longplay.learning.tokens import Chunk, Tokens
from longplay.learning.trunk import States, Trunk

_TOKENS = 8192  # in a chunk
_SHORTEST, _LONGEST, _LONGEST_SKIMMED = 24, 64, 1024


def carry_at(
    trunk: Trunk, tokens: Tokens, begin: np.ndarray, end: np.ndarray, carry: Carry | None = None
) -> Carry:
    """What each row carries into its token `end`. `carry` is that into `begin`, and is used up."""
    carry, marker = carry or trunk.empty(len(begin)), tokens.opening_of(end)

    def advance(begin: np.ndarray, end: np.ndarray, skim: bool = False) -> None:
        for _, chunk, own in _chunks(
            tokens, begin, end, carry, _LONGEST_SKIMMED if skim else _LONGEST
        ):
            own[:] = trunk.advance(chunk, own, skim)

    recalled = trunk.encoder.recalls_from(end, marker).clip(begin, end)
    advance(begin, recalled, skim=True)
    advance(recalled, end)
    return carry


def states_between(
    trunk: Trunk, tokens: Tokens, begin: np.ndarray, end: np.ndarray, carry: Carry
) -> Iterator[tuple[np.ndarray, States]]:
    """Batches of positions in `begin:end`, and the state after each. `carry` is moved along."""
    for positions, chunk, own in _chunks(tokens, begin, end, carry):
        states, own[:] = trunk(chunk, own)
        yield positions.ravel(), states


def _chunks(
    tokens: Tokens, begin: np.ndarray, end: np.ndarray, carry: Carry, longest: int = _LONGEST
) -> Iterator[tuple[np.ndarray, Chunk, Carry]]:
    """Positions, their chunk and its rows' carry. What the caller leaves in that is stored back."""
    for rows, positions in cut_into_chunks(begin, end, longest):
        index = torch.from_numpy(rows).to(tokens.device)
        own = [part.index_select(0, index) for part in carry]
        yield positions, tokens.chunk(torch.from_numpy(positions).to(tokens.device)), own
        for part, new in zip(carry, own, strict=True):
            part.index_copy_(0, index, new)


def cut_into_chunks(
    begin: np.ndarray, end: np.ndarray, longest: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows and their (length, rows) positions, with no padding: remainders go in powers of two.

    >>> for rows, positions in cut_into_chunks(np.array([0, 10]), np.array([5, 13]), 64):
    ...     print(rows, positions.T.tolist())
    [0] [[0, 1, 2, 3, 4]]
    [1] [[10, 11, 12]]
    """
    at = begin.astype(np.int64)
    while (most := int((left := end - at).max(initial=0))) > 0:
        rows = np.flatnonzero(left >= min(longest, 1 << most.bit_length() - 1))
        length = min(left[rows].min(), longest, max(_TOKENS // len(rows), _SHORTEST))
        rows = rows[: _TOKENS // length]
        yield rows, at[rows] + np.arange(length)[:, None]
        at[rows] += length
