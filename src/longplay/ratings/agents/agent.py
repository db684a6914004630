"""What the neural rating models share: the state, the loop and the file."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from longplay.compiled import working_clock
from longplay.learning.hardware import pick_device, seeded
from longplay.learning.layers import Dropout
from longplay.learning.training.loop import Trainer, TrainingTask
from longplay.mdp.fit import Fit, FitOptions
from longplay.ratings.events import RatingData, RatingEvents, Scale
from longplay.ratings.state.builder import StateBuilder
from longplay.ratings.state.features import NAMES
from longplay.ratings.state.statistics import RunningStatistics
from longplay.settings import Settings
from longplay.storage.model_file import Arrays, nested, section

_PREDICTED_TOGETHER = 1 << 14


class AgentConfig(Settings):
    search = {"learning_rate": (5e-4, 1e-2), "dropout": (0.02, 0.4), "hidden": [64, 128, 256]}
    tags: bool = Field(True, description="Whether the state reads tags.")
    hidden: int = Field(128, ge=1, le=4096, description="Width of the two hidden layers.")
    dropout: float = Field(0.1, ge=0, le=0.9, description="Share of hidden units dropped.")
    steps: int | None = Field(None, ge=1, description="Updates. By default, chosen from the log.")
    batch_size: int = Field(512, ge=1, le=1 << 17, description="Ratings in an update.")
    learning_rate: float = Field(2e-3, gt=0, description="AdamW's step size.")
    weight_decay: float = Field(0.1, ge=0, description="AdamW's decay.")


def mlp(config: AgentConfig, outputs: int, extra_inputs: int = 0) -> nn.Sequential:
    """Two hidden layers over a state. It starts out giving zeros."""
    width = config.hidden
    last = nn.Linear(width, outputs)
    nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    first, second = nn.Linear(len(NAMES) + extra_inputs, width), nn.Linear(width, width)
    return nn.Sequential(first, nn.SiLU(), Dropout(config.dropout), second, nn.SiLU(), last)


class Agent(nn.Module):
    """Subclasses define `act` and `loss`. Inside, ratings are standardised."""

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    online = budgeted = True

    def __init__(self, config: Any, scale: Scale) -> None:
        super().__init__()
        self.config = config
        self.scale = scale
        self.builder = StateBuilder(scale, config.tags)

    @classmethod
    def create(cls, config: Any, scale: Scale, seed: int, device: str) -> Agent:
        with seeded(seed):
            return cls(config, scale).to(pick_device(device)).eval()

    def act(self, states: Tensor) -> Tensor:
        """(N,) the predicted ratings."""
        raise NotImplementedError

    def loss(self, states: Tensor, ratings: Tensor, batch: Tensor) -> Tensor:
        """The loss on one of `batches`, given all the training states and their ratings."""
        raise NotImplementedError

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        while True:
            yield rng.integers(size, size=self.config.batch_size)

    def prepare(self, data: RatingData, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Get ready to learn. Returns the training states, and the rating that each is for."""
        return self.builder.training(data, seed)

    def after_update(self, step: int) -> None:
        """Work between updates."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def standardised(self, ratings: np.ndarray) -> Tensor:
        values = (ratings - self.scale.mean) / self.scale.spread
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def fit(self, data: RatingData, options: FitOptions) -> Fit:
        began, config = working_clock(), self.config
        found, index = self.prepare(data, options.seed)
        states = torch.from_numpy(found).to(self.device)
        ratings = self.standardised(data.events.rating[index])
        count = torch.tensor(config.batch_size, device=self.device)
        task = TrainingTask(
            self,
            self.batches(len(states), np.random.default_rng(options.seed)),
            lambda batch: (self.loss(states, ratings, batch), count),
            config.learning_rate,
            config.weight_decay,
            self.after_update,
        )
        with seeded(options.seed, self.device):
            trainer = Trainer(task, options, began)
            trainer.run(
                config.steps or max(math.ceil(min(10 * len(states), 8e6) / config.batch_size), 50)
            )
            return trainer.finish()

    def predict(self, data: RatingData, pairs: RatingEvents, stream: bool) -> np.ndarray:
        return self.predict_states(self.builder.states(data, pairs, stream))

    @torch.no_grad()
    def predict_states(self, states: np.ndarray) -> np.ndarray:
        parts = torch.from_numpy(states).split(_PREDICTED_TOGETHER)
        actions = torch.cat([self.act(part.to(self.device)).cpu() for part in parts])
        return self.scale.mean + self.scale.spread * actions.numpy().astype(float)

    def observe(self, data: RatingData, new: RatingEvents) -> None:
        self.builder.observe(data, new)

    def to_arrays(self) -> Arrays:
        weights = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        return nested("weights", weights) | nested("memory", self.builder.statistics._asdict())

    def load_arrays(self, arrays: Arrays) -> None:
        weights = section("weights", arrays)
        self.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        self.builder.statistics = RunningStatistics(**section("memory", arrays))
