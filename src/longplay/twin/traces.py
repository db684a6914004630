"""What an episode's slates leave behind: fading sums, and windows of the latest steps."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from longplay.compiled import kernel

#: What is left of a step after one more. They remember about 1, 2.5, 7 and 25 steps, and all.
DECAYS = torch.tensor([0, 0.6, 0.85, 0.96, 1])
LATEST_STEPS = 10  # of which the engagement is remembered step by step
RECENT_STEPS = 24  # of which the items are remembered


class Traces(NamedTuple):
    """The part of a user's state that only what happened can move."""

    sums: Tensor  # (rows, decays, inputs)
    kinds: Tensor  # (rows, decays, 2, kind) of the items shown, and of those engaged with
    latest: Tensor  # (rows, LATEST_STEPS, 2) engagement, and that with more of the same
    recent: Tensor  # (rows, RECENT_STEPS, places) slots

    def at(self, rows: Any) -> Traces:
        return Traces(*(part[rows] for part in self))


def faded(sums: Tensor, added: Tensor) -> Tensor:
    """(rows, decays, ...) fading sums, one step later."""
    return sums * DECAYS.view(-1, *[1] * (sums.ndim - 2)) + added[:, None]


def shifted(window: Tensor, added: Tensor) -> Tensor:
    """A (rows, lags, ...) window, one step later."""
    return torch.cat([added[:, None], window[:, :-1]], 1)


def sums_before(added: Tensor, starts: np.ndarray) -> Tensor:
    """`faded` along whole episodes: the sums before each step.

    >>> sums_before(torch.ones(4, 1), np.array([True, False, False, True]))[:, 1, 0]
    tensor([0.0000, 1.0000, 1.6000, 0.0000])
    """
    return _FadingSums.apply(added.flatten(1), starts).unflatten(2, added.shape[1:])


def windows_before(added: Tensor, starts: np.ndarray, lags: int) -> Tensor:
    """`shifted` along whole episodes: the window before each step.

    >>> windows_before(torch.tensor([5, 6, 7, 8]), np.array([True, False, False, True]), 2).tolist()
    [[0, 0], [5, 0], [6, 5], [0, 0]]
    """
    index = np.arange(len(starts))
    earlier = index[:, None] - np.arange(1, lags + 1)
    earlier[earlier < np.maximum.accumulate(index * starts)[:, None]] = len(starts)
    padded = torch.cat([added, torch.zeros_like(added[:1])])
    return padded.index_select(0, torch.from_numpy(earlier.ravel())).unflatten(0, earlier.shape)


class _FadingSums(torch.autograd.Function):
    """PyTorch has no scan, and a loop over the steps in Python would take most of a fit."""

    @staticmethod
    def forward(context: Any, added: Tensor, starts: np.ndarray) -> Tensor:
        context.starts = starts
        return torch.from_numpy(
            _forward(added.detach().contiguous().numpy(), starts, DECAYS.numpy())
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        found = _backward(gradient.contiguous().numpy(), context.starts, DECAYS.numpy())
        return torch.from_numpy(found), None


@kernel
def _forward(added: np.ndarray, starts: np.ndarray, decays: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(added), len(decays), added.shape[1]), np.float32)
    for step in range(1, len(added)):
        if not starts[step]:
            for m in range(len(decays)):
                for j in range(added.shape[1]):
                    sums[step, m, j] = decays[m] * sums[step - 1, m, j] + added[step - 1, j]
    return sums


@kernel
def _backward(gradient: np.ndarray, starts: np.ndarray, decays: np.ndarray) -> np.ndarray:
    found = np.zeros((len(gradient), gradient.shape[2]), np.float32)
    later = np.zeros(gradient.shape[1:], np.float32)
    for step in range(len(gradient) - 1, 0, -1):
        if starts[step]:
            later[:] = 0
            continue
        for m in range(len(decays)):
            for j in range(gradient.shape[2]):
                later[m, j] = decays[m] * later[m, j] + gradient[step, m, j]
                found[step - 1, j] += later[m, j]
    return found
