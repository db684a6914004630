"""Serve a planner's values, held near the log by a ranker."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.learning.network import NetworkState
from longplay.learning.trunk import States
from longplay.mdp.histories import Histories
from longplay.mdp.policy import FEW_ROWS, batches
from longplay.mdp.rules import Rules
from longplay.policies.auto.planner import Planner
from longplay.policies.auto.ranker import Ranker
from longplay.twin.inference import Inference, Knowledge
from longplay.twin.steps import Slates, own_choices


def tells_of_the_user(histories: Histories, rules: Rules) -> np.ndarray:
    """Own choices, and the recommendations that were liked: all that the ranker reads.

    In a log, being shown an item tells what the logging policy knew of the user. A policy's own
    picks tell nothing, and a ranker that read them would come to believe in them.
    """
    return own_choices(histories) | rules.feedback.liked(histories.feedback)


@dataclass(frozen=True)
class BlendState:
    ranker: NetworkState | States
    inference: Inference
    #: What was known before the slate that is being observed, and its rows so far.
    settled: Knowledge
    slots: Tensor
    feedback: Tensor

    @classmethod
    def of(
        cls, ranker: NetworkState | States, inference: Inference, known: Knowledge
    ) -> BlendState:
        nothing = torch.zeros(len(known.context), 0)
        return cls(ranker, inference, known, nothing.long(), nothing)

    def __getitem__(self, rows: Any) -> BlendState:
        index = torch.from_numpy(np.arange(len(self.slots))[rows])
        parts = self.settled.at(index), self.slots[index], self.feedback[index]
        return BlendState(self.ranker[rows], self.inference, *parts)

    @cached_property
    def known(self) -> Knowledge:
        if not (places := self.slots.shape[1]):
            return self.settled
        rules = self.inference.domain.rules
        exposure = torch.from_numpy(rules.exposure_at(np.arange(places))).expand_as(self.slots)
        parts = self.slots, exposure, self.feedback
        slates = Slates(*(F.pad(part, (0, len(rules.slate) - places)) for part in parts))
        return self.inference.after(self.settled, slates)


@dataclass(frozen=True)
class Blend:
    """score = the ranker's + weight * (reward now + effect on later rewards)"""

    ranker: Ranker
    planner: Planner
    weight: float

    @torch.no_grad()
    def start(self, histories: Histories) -> BlendState:
        inference = self.planner.inference
        return BlendState.of(
            self.ranker.start(self._masked(histories)), inference, inference.start(histories)
        )

    def scores(self, state: BlendState) -> np.ndarray:
        states = state.ranker.states if isinstance(state.ranker, NetworkState) else state.ranker
        with torch.no_grad():
            support = self.ranker.item_scores(states).cpu().numpy()
        return support + self._values(state.known).take(self.planner.inference.slots, 1)

    def scores_at(self, state: BlendState, items: np.ndarray) -> np.ndarray:
        values = np.take_along_axis(
            self._values(state.known), self.planner.inference.slots[items], 1
        )
        return self.ranker.scores_at(state.ranker, items) + values

    @torch.no_grad()
    def observe(self, state: BlendState, items: np.ndarray, feedback: np.ndarray) -> BlendState:
        """These are recommendations. They fill a slate of the log's usual size, then the next."""
        assert isinstance(state.ranker, NetworkState)
        inference, rules = state.inference, self.ranker.domain.rules
        ranker, liked = state.ranker, rules.feedback.liked(feedback)
        if liked.any():
            moved = self.ranker.observe(ranker, items, feedback)
            ranker = moved.where(torch.from_numpy(liked).to(self.ranker.device), ranker)
        if state.slots.shape[1] == len(rules.slate):
            state = BlendState.of(ranker, inference, state.known)
        slots = torch.column_stack([state.slots, torch.from_numpy(inference.slots[items])])
        answers = torch.column_stack([state.feedback, torch.tensor(rules.feedback.tamed(feedback))])
        return BlendState(ranker, inference, state.settled, slots, answers)

    def scores_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for found, state in self.scorable_along(histories, events):
            for batch in batches(len(found), self.ranker.domain.n_items, least=FEW_ROWS):
                yield found[batch], self.scores(state[batch])

    @torch.no_grad()
    def scorable_along(
        self, histories: Histories, events: np.ndarray
    ) -> Iterator[tuple[np.ndarray, BlendState]]:
        inference, masked = self.planner.inference, self._masked(histories)
        for part, known in inference.along(histories, events):
            for found, states in self.ranker.states_along(masked, part):
                yield (
                    found,
                    BlendState.of(states, inference, known.at(np.searchsorted(part, found))),
                )

    def scores_of_variants(self, histories: Histories, shared: int) -> np.ndarray:
        inference = self.planner.inference
        values = self._values(inference.start(histories))
        support = self.ranker.scores_of_variants(self._masked(histories), shared)
        return support + values.take(inference.slots, 1)

    @torch.no_grad()
    def value_parts(self, state: BlendState, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The reward expected now, and the effect on later rewards against the mean item's."""
        now, later = (part.numpy() for part in self.planner.values(state.known)[:2])
        slots, rows = self.planner.inference.slots, np.arange(len(items))
        return now[rows, slots[items]], later[rows, slots[items]] - later[:, slots].mean(1)

    @torch.no_grad()
    def _values(self, known: Knowledge) -> np.ndarray:
        """(rows, slots), a few rows at a time: the planner holds many arrays of that shape."""
        rows = list(batches(len(known.context), 8 * len(self.planner.simulator.bias)))
        parts = [known.at(each) for each in rows] if len(rows) > 1 else [known]
        return self.weight * torch.cat([self.planner.totals(each) for each in parts]).numpy()

    def _masked(self, histories: Histories) -> Histories:
        """A network passes over the items that it does not know."""
        domain = self.ranker.domain
        read = tells_of_the_user(histories, domain.rules)
        return replace(histories, item=np.where(read, histories.item, domain.n_items))
