"""From a simulator's outcomes to feedback in the log's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from longplay.mdp.trajectories import Trajectories
from longplay.storage.model_file import Arrays
from longplay.twin.outcomes import Outcomes

_MOST_LEVELS = 64
#: Where more values than that are cut into levels. The last are narrow, for a heavy tail.
_QUANTILES = np.append(np.arange(1, 32) / 32, [0.985, 0.995, 0.999])
_MEANS = np.linspace(0, 1, 129)
_TILTS = np.sinh(np.linspace(-10, 10, 801))
_NARROWINGS = np.append(0, np.geomspace(0.1, 1000, 40))


@dataclass(frozen=True)
class Levels:
    """Feedback is drawn among the log's own values: ratings keep their steps, amounts their tail."""

    outcomes: Outcomes
    #: (1 + levels, 1 + parts): the feedback, then the mean of each part of a goal. First for an item
    #: that is not taken, then for each level of one that is.
    worth: Tensor
    chances: Tensor  # (means, levels) of a taken item, by its mean size from 0 to 1

    @classmethod
    def of(cls, train: Trajectories, outcomes: Outcomes, dispersion: float) -> Levels:
        """`dispersion` is the variance of a size, over that of a coin with its mean."""
        values = train.histories.feedback[train.credited]
        taken, level = (values != 0) | (not outcomes.has_take), np.zeros(len(values), int)
        level[taken] = 1 + _levels(values[taken])
        counts = np.bincount(level)
        columns = values, *(() if train.outcomes is None else train.outcomes[train.credited].T)
        worth = np.column_stack([np.bincount(level, each) / counts.clip(1) for each in columns])
        tamed = train.feedback.tamed(worth[1:, 0]).astype(float)
        sizes = ((tamed - outcomes.low) / (outcomes.high - outcomes.low or 1)).clip(0, 1)
        chances = _tilted(counts[1:] / taken.sum(), sizes, dispersion)
        return cls(outcomes, torch.tensor(worth).float(), torch.tensor(chances).float())

    def to_arrays(self) -> Arrays:
        return {"worth": self.worth.numpy(), "chances": self.chances.numpy()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, outcomes: Outcomes) -> Levels:
        return cls(outcomes, torch.tensor(arrays["worth"]), torch.tensor(arrays["chances"]))

    @property
    def feedback(self) -> Tensor:
        """Every value that can be drawn."""
        return self.worth[int(not self.outcomes.has_take) :, 0]

    def expected(self, means: Tensor) -> Tensor:
        """(..., 1 + parts): the `worth` of (..., outcomes) means."""
        if_taken = _at(self._worth_by_mean, means[..., -1])
        return torch.lerp(self.worth[0], if_taken, self._take(means)[..., None])

    def draw(self, means: Tensor, uniforms: Tensor) -> Tensor:
        """The feedback, by one uniform number for each row of (..., outcomes) means."""
        passed = _at(self.chances, means[..., -1]).flip(-1).cumsum(-1).flip(-1)
        passed[..., 0] = 1
        level = (uniforms[..., None] < self._take(means)[..., None] * passed).sum(-1)
        return self.worth[level.clamp(min=int(not self.outcomes.has_take)), 0]

    def _take(self, means: Tensor) -> Tensor:
        return means[..., 0] if self.outcomes.has_take else torch.ones_like(means[..., 0])

    @cached_property
    def _worth_by_mean(self) -> Tensor:
        return self.chances @ self.worth[1:]


def _levels(values: np.ndarray) -> np.ndarray:
    """
    >>> _levels(np.array([5.0, 2.0, 5.0])).tolist()
    [1, 0, 1]
    """
    edges = np.unique(values)
    if len(edges) > _MOST_LEVELS:
        edges = np.unique(np.quantile(values, _QUANTILES, method="lower"))
    return np.searchsorted(edges, values)


def _tilted(shares: np.ndarray, sizes: np.ndarray, dispersion: float) -> np.ndarray:
    """(means, levels): for each of `_MEANS`, the distribution nearest to `shares` that has it.

    That is an exponential tilt. `shares` also hold the spread among users and items, so they are
    first narrowed until they have the `dispersion` at their own mean.
    """
    usual = shares @ sizes

    def at(means: np.ndarray, narrowing: float) -> np.ndarray:
        logits = np.log(shares) + _TILTS[:, None] * sizes - narrowing * (sizes - usual) ** 2
        chances = softmax(logits, 1)
        reached = np.maximum.accumulate(chances @ sizes)
        return np.column_stack([np.interp(means, reached, each) for each in chances.T])

    def miss(narrowing: float) -> float:
        variance = at(np.array([usual]), narrowing)[0] @ (sizes - usual) ** 2
        return abs(variance - dispersion * usual * (1 - usual))

    return at(_MEANS, min(_NARROWINGS, key=miss))


def _at(table: Tensor, mean: Tensor) -> Tensor:
    """Interpolate between the rows of a table over `_MEANS`."""
    place = mean * (len(table) - 1)
    below = place.long().clamp(max=len(table) - 2)
    return torch.lerp(table[below], table[below + 1], (place - below)[..., None])
