"""A network that learns from a log, by the one training loop."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from longplay.classic.als import als
from longplay.classic.matrix import Rows
from longplay.compiled import working_clock
from longplay.learning.embeddings import DescribedTable
from longplay.learning.encoders import EncoderConfig
from longplay.learning.hardware import pick_device, seeded
from longplay.learning.heads import ItemHead
from longplay.learning.layers import Dropout
from longplay.learning.network import Network
from longplay.learning.tokens import lanes
from longplay.learning.training.batches import Batch, Batcher
from longplay.learning.training.loop import Trainer, TrainingTask
from longplay.learning.training.warm_start import inherit
from longplay.mdp.fit import Fit, FitOptions, HeldOut
from longplay.mdp.policy import Domain, batches
from longplay.mdp.trajectories import Trajectories

_TOP_ITEMS_EVERY = 100
_LONGEST_CHUNK = 256


class LearnerConfig(EncoderConfig):
    search = {"learning_rate": (2e-3, 2e-2), "dropout": (0.05, 0.5), "dim": [32, 64, 96]}
    steps: int | None = Field(None, ge=1, description="Updates. By default, chosen from the log.")
    batch_size: int = Field(1024, ge=1, le=1 << 17, description="Transitions in an update.")
    chunk: int = Field(16, ge=1, le=512, description="Consecutive transitions of one user in it.")
    learning_rate: float = Field(6e-3, gt=0, description="AdamW's step size.")
    dropout: float | None = Field(
        None, ge=0, le=0.9, description="By default, chosen from the log."
    )
    weight_decay: float | None = Field(None, ge=0, description="By default, chosen from the log.")
    start: Literal["random", "als"] = Field("random", description="Item embeddings' first values.")
    sampled_items: int | None = Field(
        None,
        ge=0,
        description="Items scored in an update, if there are over twice as many. 0: all. "
        "By default a quarter of them, from 512 to 1,024.",
    )


class Learner(Network):
    """A network with a loss. Subclasses define `item_scores` and `loss`."""

    Config: ClassVar[type[LearnerConfig]] = LearnerConfig
    #: Whether `fit` takes long enough to get a share of a time budget.
    budgeted = True
    #: Whether it aims at more than the next event.
    long_term = False

    def __init__(self, config: Any, domain: Domain) -> None:
        super().__init__(config, domain)
        self.config = config
        self.turns: np.ndarray | None = None

    @classmethod
    def create(cls, config: Any, domain: Domain, seed: int, device: str) -> Self:
        with seeded(seed):
            return cls(config, domain).to(pick_device(device)).eval()

    @property
    def hidden_ids(self) -> float:
        """The share of items that an update knows by their descriptions alone, as new ones are."""
        described = isinstance(self.trunk.items, DescribedTable)
        return getattr(self.config, "hidden_ids", 0.0) if described else 0.0

    def go_on_from(self, earlier: Learner, steps: int, turns: np.ndarray) -> None:
        """Make the next fit one of `steps` updates from `earlier`'s weights.

        `turns` is how often each user is read.
        """
        inherit(self, earlier)
        # Adam starts afresh, and at the full rate its first updates would undo what was learned.
        rate = self.config.learning_rate / 2
        changes = {"steps": steps, "start": "random", "learning_rate": rate}
        self.config = self.config.model_copy(update=changes)
        self.turns = turns

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define loss(batch).")

    def prepare(self, train: Trajectories) -> dict[str, np.ndarray]:
        """Get ready to learn. Returns any further per-event columns that `loss` reads."""
        return {}

    def after_update(self, step: int) -> None:
        """Work between updates, such as moving a target network."""

    def run_training(
        self, trainer: Trainer, batcher: Batcher, train: Trajectories, valid: HeldOut | None
    ) -> None:
        """Run the updates."""
        raise NotImplementedError

    def fit(self, train: Trajectories, valid: HeldOut | None, options: FitOptions) -> Fit:
        began, config = working_clock(), self.config
        # A chunk should hold several slates, or few would have their next state in it.
        chunk = max(config.chunk, min(3 * len(self.domain.rules.slate) - 3, _LONGEST_CHUNK))
        length = min(chunk, config.batch_size)
        width = config.batch_size // length
        if config.start == "als":
            self._start_from_als(train, options.seed)
        with seeded(options.seed, self.device):
            columns = self.prepare(train)
            batcher = Batcher(self.trunk, train, columns, width, config.sampled_items, self.domain)

            def loss(positions: Tensor) -> tuple[Tensor, Tensor]:
                self.trunk.items.begin_update(self.hidden_ids)
                batch = batcher(positions)
                return self.loss(batch), batch.weight.sum()

            def after_update(step: int) -> None:
                self.after_update(step)
                if step % _TOP_ITEMS_EVERY == 0:
                    self._keep_top_items(batcher)

            positions = lanes(batcher.tokens.offsets, length + 1, width, options.seed, self.turns)
            rates = config.learning_rate, self._regularise(train)
            trainer = Trainer(
                TrainingTask(self, positions, loss, *rates, after_update), options, began
            )
            self.run_training(trainer, batcher, train, valid)
            fit = trainer.finish()
        self._settle_cold_items(train)
        return fit

    def steps_for(self, transitions: float) -> int:
        return math.ceil(transitions / self.config.batch_size)

    def scarcity(self, train: Trajectories) -> float:
        """Rises from 0 to 1 as events per item fall from 100 to 10."""
        per_item = len(train) / (self.domain.n_items - self.domain.items.n_cold)
        return float(np.clip(2 - np.log10(per_item), 0, 1))

    def _regularise(self, train: Trajectories) -> float:
        """Set the dropout and give the decay."""
        scarcity, config = self.scarcity(train), self.config
        usual = self.trunk.encoder.usual_dropout * (1 + scarcity)
        for module in self.modules():
            if isinstance(module, Dropout):
                module.rate = usual if config.dropout is None else config.dropout
        return 0.1 + 0.2 * scarcity if config.weight_decay is None else config.weight_decay

    @torch.no_grad()
    def _start_from_als(self, train: Trajectories, seed: int) -> None:
        taken, n_items = train.histories.keep(train.positive), self.domain.n_items
        ones = np.ones(len(taken.item))
        sides = (
            Rows.of(taken.row, taken.item, ones, len(taken)),
            Rows.of(taken.item, taken.row, ones, n_items),
        )
        items = als(*sides, self.config.dim, reg=1.0, epochs=6, seed=seed, absent=0.1)
        self.trunk.items.weight.copy_(torch.from_numpy(items * 0.1 / (items.std() or 1)))

    @torch.no_grad()
    def _settle_cold_items(self, train: Trajectories) -> None:
        """Items with no events are like hidden ones, or else like the mean of the rarest."""
        if n_cold := self.domain.items.n_cold:
            counts = np.bincount(train.histories.item)
            rare = torch.from_numpy(np.flatnonzero(counts <= np.quantile(counts, 0.2)))
            for head in self.modules():
                for weight in (head.items.weight, head.bias) if isinstance(head, ItemHead) else ():
                    weight[-n_cold:] = 0 if self.hidden_ids else weight[rare].mean(0)
            self.eval()

    @torch.no_grad()
    def _keep_top_items(self, batcher: Batcher) -> None:
        """Keep the items that the network now ranks highest in every sample."""
        if batcher.sampler and batcher.latest:
            states = batcher.latest[-batcher.width :]
            states = states[next(batches(len(states), self.domain.n_items))]
            most = batcher.sampler.size // 4
            best = self.item_scores(states).topk(max(most // len(states), 1)).indices
            batcher.sampler.keep(best.unique()[:most].cpu().numpy())
