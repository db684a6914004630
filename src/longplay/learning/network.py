"""A Policy made of a trunk and heads. Subclasses add only their heads and their loss."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from longplay.learning.embeddings import EmbeddingTable
from longplay.learning.encoders import Encoder, EncoderConfig
from longplay.learning.encoders.recent import Carry
from longplay.learning.heads import ItemHead
from longplay.learning.history_states import carry_at, states_between
from longplay.learning.tokens import EVENT, Chunk, Tokens
from longplay.learning.trunk import States, Trunk
from longplay.mdp.histories import Histories, offsets_of, ranges
from longplay.mdp.policy import FEW_ROWS, Domain, batches
from longplay.storage.model_file import Arrays

_WALKED_USERS = 2048
_HELD_STATES = 2048  # gathered before they are handed on, however long the histories are
_READ_WHOLE = 64  # tokens of one user, for which one call is quicker than skipping any work
_CHEAPER_AMONG = 8  # from this many items for each candidate, gathering beats the whole product


@dataclass(frozen=True)
class NetworkState:
    states: States
    carry: Carry
    user: Tensor
    context: Tensor  # (rows, features); it holds for the rest of the episode

    def __getitem__(self, rows: Any) -> NetworkState:
        index = torch.from_numpy(np.arange(len(self.user))[rows]).to(self.user.device)
        carry = [part.index_select(0, index) for part in self.carry]
        return NetworkState(self.states[index], carry, self.user[index], self.context[index])

    def where(self, rows: Tensor, other: NetworkState) -> NetworkState:
        """This state in the marked rows, and `other` in the rest."""
        parts = pick_rows(
            rows, [*self.states.parts, *self.carry], [*other.states.parts, *other.carry]
        )
        return replace(self, states=States(*parts[:3]), carry=parts[3:])


def pick_rows(rows: Tensor, marked: Sequence[Tensor], others: Sequence[Tensor]) -> list[Tensor]:
    return [
        torch.where(rows.view(-1, *[1] * (one.ndim - 1)), one, other)
        for one, other in zip(marked, others, strict=True)
    ]


class Network(nn.Module):
    """The serving half of a neural policy."""

    #: A subclass's own encoder, in place of the one that the config names.
    encoder: ClassVar[type[Encoder] | None] = None
    #: Whether `item_scores` is right when its heads score only `States.among`.
    scores_among = True

    def __init__(self, config: EncoderConfig, domain: Domain) -> None:
        super().__init__()
        self.domain, self.trunk = domain, Trunk(config, domain, self.encoder)

    def item_scores(self, states: States) -> Tensor:
        """(N, items): what the policy ranks by."""
        raise NotImplementedError(f"{type(self).__name__} must define item_scores(states).")

    def train(self, mode: bool = True) -> Self:
        for module in self.modules():
            if isinstance(module, EmbeddingTable):
                module.hold(not mode)
        return super().train(mode)

    @property
    def device(self) -> torch.device:
        return self.trunk.items.weight.device

    @torch.inference_mode()
    def start(self, histories: Histories) -> NetworkState:
        tokens = self._tokens(replace(histories, contexts=None))
        return self._state_after(tokens, tokens.offsets[:-1])

    @torch.inference_mode()
    def scores(self, state: NetworkState) -> np.ndarray:
        return self.item_scores(state.states).cpu().numpy()

    @torch.inference_mode()
    def scores_at(self, state: NetworkState | States, items: np.ndarray) -> np.ndarray:
        states = state.states if isinstance(state, NetworkState) else state
        among = torch.tensor(items, dtype=torch.long, device=self.device)
        if self.scores_among and _CHEAPER_AMONG * among.shape[1] < self.domain.n_items:
            scores = self.item_scores(replace(states, among=among))
            return (
                (scores if scores.shape == among.shape else scores.gather(1, among)).cpu().numpy()
            )
        rows = batches(len(among), self.domain.n_items)
        found = [self.item_scores(states[batch]).gather(1, among[batch]) for batch in rows]
        return torch.cat(found).cpu().numpy()

    @torch.no_grad()
    def item_features(self) -> np.ndarray:
        """(items, features): all that its heads read of an item."""
        heads = [module for module in self.modules() if isinstance(module, ItemHead)]
        tables = dict.fromkeys([self.trunk.items, *(head.items for head in heads)])
        parts = [table.all() for table in tables] + [head.bias for head in heads]
        return torch.column_stack([part[: self.domain.n_items] for part in parts]).cpu().numpy()

    @torch.inference_mode()
    def observe(self, state: NetworkState, items: np.ndarray, feedback: np.ndarray) -> NetworkState:
        item = torch.tensor(items, dtype=torch.long, device=self.device)[None]
        signal = torch.tensor(self.domain.rules.feedback.reward(feedback), device=self.device)[None]
        chunk = Chunk(
            torch.full_like(item, EVENT), item, signal, state.user[None], state.context[None]
        )
        states, carry = self.trunk(chunk, state.carry)
        return NetworkState(states, carry, state.user, state.context)

    @torch.no_grad()
    def scores_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for found, states in self.states_along(histories, events):
            for batch in batches(len(found), self.domain.n_items, least=FEW_ROWS):
                yield found[batch], self.item_scores(states[batch]).cpu().numpy()

    @torch.no_grad()
    def states_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, States]]:
        """Batches of (events, the state before each one's slate). `events` must ascend."""
        rows, first, counts = np.unique(
            histories.row[events], return_index=True, return_counts=True
        )
        lengths = events[first + counts - 1] + 1 - histories.offsets[rows]
        rows = rows[np.argsort(-lengths, kind="stable")]
        for group in batches(len(rows), 1, _WALKED_USERS):
            yield from self._states_of(histories, events, np.sort(rows[group]))

    scorable_along = states_along

    @torch.no_grad()
    def scores_of_variants(self, histories: Histories, shared: int) -> np.ndarray:
        tokens, first = self._tokens(replace(histories, contexts=None)), np.zeros(1, int)
        # Up to the last shared event's own token, which is read again with each variant's rest.
        common = tokens.before[shared - 1] + 1 if shared else 0
        carry = carry_at(self.trunk, tokens, first, first + common)
        carry = [part.repeat_interleave(len(histories), 0) for part in carry]
        return self.scores(self._state_after(tokens, tokens.offsets[:-1] + common, carry))

    def to_arrays(self) -> Arrays:
        return {name: weight.detach().cpu().numpy() for name, weight in self._weights().items()}

    def load_arrays(self, arrays: Arrays) -> None:
        for name, weight in self._weights().items():
            weight.data.copy_(torch.from_numpy(arrays[name]).view(weight.shape))
        self.eval()

    def _state_after(
        self, tokens: Tokens, begin: np.ndarray, carry: Carry | None = None
    ) -> NetworkState:
        """Each row's, after its last token. `carry` is what it carries into `begin`."""
        end, rows = tokens.offsets[1:], len(begin)
        if rows == 1 and end[0] - begin[0] <= _READ_WHOLE:
            positions, carry = np.arange(begin[0], end[0])[:, None], carry or self.trunk.empty(1)
        else:
            positions, carry = end[None] - 1, carry_at(self.trunk, tokens, begin, end - 1, carry)
        chunk = tokens.chunk(torch.from_numpy(positions).to(self.device))
        states, carry = self.trunk(chunk, carry)
        context = chunk.user.new_zeros(rows, 0) if chunk.context is None else chunk.context[-1]
        return NetworkState(states[-rows:], carry, chunk.user[-1], context)

    def _states_of(
        self, histories: Histories, events: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, States]]:
        events = events[np.isin(histories.row[events], rows)]
        part, row = histories[rows], np.searchsorted(rows, histories.row[events])
        tokens = self._tokens(part)
        first = histories.first_of_slate(events)
        wanted = tokens.before[first - histories.offsets[rows][row] + part.offsets[row]]
        bounds = offsets_of(np.bincount(row))
        begin, end = wanted[bounds[:-1]], wanted[bounds[1:] - 1] + 1
        carry = carry_at(self.trunk, tokens, tokens.offsets[:-1], begin)
        found: list[tuple[np.ndarray, States]] = []
        held = 0
        for positions, states in states_between(self.trunk, tokens, begin, end, carry):
            low, high = (np.searchsorted(wanted, positions, side) for side in ("left", "right"))
            index = torch.from_numpy(np.repeat(np.arange(len(low)), high - low)).to(self.device)
            found.append((events[ranges(low, high)], states[index]))
            if (held := held + len(index)) >= _HELD_STATES:
                yield _joined(found)
                found, held = [], 0
        if held:
            yield _joined(found)

    def _weights(self) -> dict[str, Tensor]:
        """Everything that is saved, with shared tables named once."""
        unique = dict(self.named_parameters()) | dict(self.named_buffers())
        return {name: unique[name] for name in self.state_dict() if name in unique}

    def _tokens(self, histories: Histories) -> Tokens:
        return Tokens(histories, self.domain, self.device)


def _joined(found: list[tuple[np.ndarray, States]]) -> tuple[np.ndarray, States]:
    return np.concatenate([at for at, _ in found]), States.cat([states for _, states in found])
