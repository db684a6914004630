"""A network that models a log's users: what they are shown, and how they answer."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from longplay.learning.effects import Coefficients
from longplay.learning.embeddings import weighted_sums
from longplay.learning.heads import ItemHead
from longplay.learning.supervised import Supervised, SupervisedConfig
from longplay.learning.trunk import States
from longplay.mdp.fit import FitOptions, HeldOut
from longplay.mdp.histories import Histories
from longplay.mdp.policy import FEW_ROWS, Domain, batches
from longplay.mdp.trajectories import Steps, Trajectories

_DECAYS = (0.3, 0.7, 0.9, 0.98)  # of the means over an episode's latest items
_AXES = 12  # of the directions, along each of which sameness may count differently
_MOST_EVENTS, _MOST_CELLS, _EVENTS_A_SECOND = 400_000, 1e9, 50_000


class UserModel(Supervised):
    """Has a behaviour head, and knows how alike items are. Subclasses add the outcomes."""

    directions: Tensor  # (items, dim) centred embeddings of length 1, on their principal axes
    by_sameness: Tensor
    by_item: Tensor
    by_take: Tensor  # each item's further effect, if it is taken up

    def __init__(self, config: SupervisedConfig, domain: Domain) -> None:
        super().__init__(config, domain)
        self.behaviour = ItemHead(self.trunk)
        self.register_buffer("directions", torch.zeros(domain.n_items, config.dim))
        self.register_buffer("by_sameness", torch.zeros(len(_DECAYS) + min(_AXES, config.dim)))
        for name in ("by_item", "by_take"):
            self.register_buffer(name, torch.zeros(domain.n_items))

    def picks_to_review(self, held: HeldOut) -> tuple[Histories, np.ndarray, np.ndarray]:
        """`abridged` to the logger's picks, with the chance that each was looked at."""
        trajectories = held.trajectories
        exposure = trajectories.exposure
        chosen = self.sample_of(held, trajectories.credited)
        histories, events = self.abridged(trajectories.histories, chosen)
        return histories, events, np.ones(len(events)) if exposure is None else exposure[chosen]

    def events_to_read(
        self, train: Trajectories, options: FitOptions, scores_each: int = 1
    ) -> Steps:
        """A sample of whole users' picks, for a pass that takes about a fifth of any budget."""
        affordable = max(_EVENTS_A_SECOND * (options.budget or np.inf) / 5, 20_000)
        most = int(min(affordable, _MOST_EVENTS, _MOST_CELLS / scores_each))
        sample = HeldOut(train, np.flatnonzero(train.credited)).sample(most, options.seed)
        return train.steps(sample.events[: 2 * most])

    def blocks(
        self, histories: Histories, events: np.ndarray, full_scores: bool = True
    ) -> Iterator[tuple[np.ndarray, States]]:
        """The states before `events`, few enough at a time to hold several heads' scores."""
        for at, states in self.states_along(histories, events):
            width = 2 * self.domain.n_items if full_scores else 256
            for batch in batches(len(at), width, least=FEW_ROWS):
                yield at[batch], states[batch]

    @torch.no_grad()
    def gather(
        self,
        histories: Histories,
        events: np.ndarray,
        read: Callable[[States, Tensor], Sequence[Tensor]],
        full_scores: bool = True,
    ) -> list[np.ndarray]:
        """`read(states, logged items)` for each of `events`, which ascend, as arrays."""
        # Filled in place. Small results kept between the large scores would fragment the heap.
        found: list[np.ndarray] = []
        for at, states in self.blocks(histories, events, full_scores):
            items = torch.from_numpy(histories.item[at]).long().to(self.device)
            parts = [part.cpu().numpy() for part in read(states, items)]
            found = found or [np.empty((len(events), *p.shape[1:]), p.dtype) for p in parts]
            for whole, part in zip(found, parts, strict=True):
                whole[np.searchsorted(events, at)] = part
        return found

    @torch.no_grad()
    def find_directions(self) -> None:
        embeddings = self.trunk.items.all()
        unit = F.normalize(embeddings - embeddings.mean(0))
        self.directions.copy_(unit @ torch.linalg.eigh(unit.T @ unit).eigenvectors.flip(1))

    def keep_effects(self, effects: Coefficients) -> None:
        by_item = effects.item + self.directions.cpu().numpy() @ effects.direction
        self.by_item.copy_(torch.from_numpy(by_item))
        self.by_sameness.copy_(torch.from_numpy(effects.sameness))

    def sameness(self, states: States, directions: Tensor) -> Tensor:
        """How far each of `directions` is that of the latest items: by decay, then by axis."""
        products = self.lately(states) * directions[:, None]
        return torch.cat([products.sum(2), 3 * products[:, 1, :_AXES]], 1)

    def sameness_query(self, lately: Tensor) -> Tensor:
        """(N, dim): its product with a direction is `sameness` times `by_sameness`."""
        by_decay = self.by_sameness[: len(_DECAYS)]
        by_axis = self.by_sameness[len(_DECAYS) :]
        by_axis = F.pad(3 * by_axis, (0, self.config.dim - len(by_axis)))
        return (lately * by_decay[:, None]).sum(1) + lately[:, 1] * by_axis

    def lately(self, states: States) -> Tensor:
        """(N, decays, dim): fading means of the directions of this episode's items."""
        lag = torch.arange(self.config.memory, device=self.device)
        decays = torch.tensor(_DECAYS, device=self.device)[:, None]
        weights = (1 - decays) * decays**lag * states.traits[:, 1:2]
        items = states.recent.repeat_interleave(len(_DECAYS), 0)
        sums = weighted_sums(self.directions, items, weights.flatten(0, 1))
        return sums.unflatten(0, weights.shape[:2])
