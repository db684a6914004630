"""Agents that act on ratings, and learn only from the rewards in a replay buffer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from longplay.ratings.agents.agent import Agent, AgentConfig
from longplay.ratings.events import RatingData
from longplay.ratings.state.features import F


class ReplayConfig(AgentConfig):
    gamma: float = Field(
        0.0, ge=0, lt=1, description="Discount. No action changes the next rating."
    )
    tau: float = Field(0.01, gt=0, le=1, description="How far the targets follow in an update.")
    replay: int = Field(10_000, ge=1, le=10**7, description="Steps kept in the replay buffer.")
    in_order: bool = Field(False, description="Walk the ratings in time order, not at random.")


class Experience(NamedTuple):
    state: Tensor
    next_state: Tensor
    action: Tensor
    reference: Tensor
    reward: Tensor


class ReplayAgent(Agent):
    """Each update acts on `batch_size` ratings, and learns from as many replayed steps."""

    def explore(self, states: Tensor, ratings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Noisy actions, the actions that their rewards are measured against, and the rewards."""
        raise NotImplementedError

    def learn(self, replayed: Experience) -> Tensor:
        raise NotImplementedError

    def prepare(self, data: RatingData, seed: int) -> tuple[np.ndarray, np.ndarray]:
        self.capacity = max(self.config.replay, self.config.batch_size)
        self.kept_index = torch.zeros(self.capacity, dtype=torch.long, device=self.device)
        self.kept = torch.zeros(self.capacity, 3, device=self.device)
        states, index = super().prepare(data, seed)
        order = np.lexsort((index, states[:, F.frozen]))  # the fresh in time order, then the frozen
        return states[order], index[order]

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Rows: the ratings to act on, their slots in the buffer, and the slots to replay."""
        width, written = self.config.batch_size, 0
        while True:
            span = np.arange(width)
            events = rng.integers(size, size=width)
            if self.config.in_order:  # one episode: consecutive ratings from a random start
                events = (events[0] + span) % size
            slots, written = (written + span) % self.capacity, written + width
            yield np.stack([events, slots, rng.integers(min(written, self.capacity), size=width)])

    def loss(self, states: Tensor, ratings: Tensor, batch: Tensor) -> Tensor:
        events, slots, replayed = batch
        with torch.no_grad():
            self.kept[slots] = torch.stack(self.explore(states[events], ratings[events]), 1)
            self.kept_index[slots] = events
        index = self.kept_index[replayed]
        following = (index + 1).clamp(max=len(states) - 1)
        return self.learn(Experience(states[index], states[following], *self.kept[replayed].T))
