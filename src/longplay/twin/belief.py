"""What can be known of the hidden user: a Gaussian that only answers and own choices move.

The hidden user on a visit is a lasting part plus a part that is drawn anew for each episode. The
belief is over both: the first half of its mean is the user on this visit, and the second half is the
lasting part. Each answer updates it as in a Kalman filter, linearised over the belief itself.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from longplay.compiled import kernel

_PROBIT = math.pi / 8  # the mean of sigmoid(x) is about sigmoid(mean / sqrt(1 + variance * this))


class Belief(NamedTuple):
    mean: Tensor  # (rows, 2 * dim)
    covariance: Tensor  # (rows, 2 * dim, 2 * dim)


class Evidence(NamedTuple):
    """Each is (steps, answers), and `loading` has a last axis for the hidden user."""

    loading: Tensor
    offset: Tensor  # the rest of the logit
    value: Tensor
    observed: Tensor
    exposure: Tensor
    dispersion: Tensor


def expected(logit: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of the sigmoid of an uncertain logit, and its mean slope."""
    shrink = (1 + _PROBIT * variance).rsqrt()
    mean = (shrink * logit).sigmoid()
    return mean, shrink * mean * (1 - mean)


def on_a_new_visit(belief: Belief, visit: Tensor) -> Belief:
    """`visit` is the (rows, dim, dim) covariance of the part that is drawn anew."""
    dim = visit.shape[-1]
    lasting = belief.covariance[:, dim:, dim:].repeat(1, 2, 2)
    return Belief(belief.mean[:, dim:].repeat(1, 2), lasting + _in_the_corner(visit))


def updated(belief: Belief, evidence: Evidence, drift: Tensor) -> Belief:
    """After one step for each row. The user then drifts, with a covariance of `drift`."""
    (mean, covariance), dim = belief, drift.shape[-1]
    for answer in zip(*(part.unbind(1) for part in evidence), strict=True):
        loading, offset, value, observed, exposure, dispersion = answer
        along = (loading[:, None] @ covariance[:, :dim])[:, 0]
        variance = (along[:, :dim] * loading).sum(1)
        chance, slope = expected(offset + (mean[:, :dim] * loading).sum(1), variance)
        chance, slope = exposure * chance, exposure * slope
        explained = slope.square() * variance
        total = explained + dispersion * (chance * (1 - chance) - explained) + 1e-9
        gain = along * (observed * slope / total)[:, None]
        mean = mean + gain * (value - chance)[:, None]
        covariance = covariance.baddbmm(gain[..., None], (-slope[:, None] * along)[:, None])
    return Belief(mean, covariance + _in_the_corner(drift))


def along(
    first: Belief,
    evidence: Evidence,
    visit: Tensor,
    drift: Tensor,
    row: np.ndarray,
    starts: np.ndarray,
    wanted: np.ndarray,
) -> Belief:
    """The beliefs before the `wanted` steps of whole histories, which ascend.

    This is `on_a_new_visit` and `updated` in one kernel: a step in PyTorch takes 100 times as long.
    """
    arrays = (part.contiguous().numpy() for part in (*first, visit, drift, *evidence))
    return Belief(*map(torch.from_numpy, _filter(row, starts, wanted, *arrays)))


def _in_the_corner(covariance: Tensor) -> Tensor:
    dim = covariance.shape[-1]
    return torch.nn.functional.pad(covariance, (0, dim, 0, dim))


@kernel
def _filter(
    row: np.ndarray,
    starts: np.ndarray,
    wanted: np.ndarray,
    first_mean: np.ndarray,
    first_covariance: np.ndarray,
    visit: np.ndarray,
    drift: np.ndarray,
    loading: np.ndarray,
    offset: np.ndarray,
    value: np.ndarray,
    observed: np.ndarray,
    exposure: np.ndarray,
    dispersion: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    dim, size, found = len(drift), 2 * len(drift), 0
    means = np.empty((len(wanted), size), np.float32)
    covariances = np.empty((len(wanted), size, size), np.float32)
    mean, along = np.zeros(size, np.float32), np.zeros(size, np.float32)
    covariance = np.zeros((size, size), np.float32)
    for step in range(len(row)):
        user = row[step]
        new_user = step == 0 or row[step - 1] != user
        if starts[step]:
            before = first_covariance[user] if new_user else covariance
            for i in range(size):  # the lasting part comes last, and so is overwritten last
                mean[i] = (first_mean[user] if new_user else mean)[dim + i % dim]
                for j in range(size):
                    covariance[i, j] = before[dim + i % dim, dim + j % dim]
                    if i < dim and j < dim:
                        covariance[i, j] += visit[user, i, j]
        while found < len(wanted) and wanted[found] == step:
            for i in range(size):
                means[found, i] = mean[i]
                for j in range(size):
                    covariances[found, i, j] = covariance[i, j]
            found += 1
        for answer in range(value.shape[1]):
            if not observed[step, answer]:
                continue
            logit, variance = offset[step, answer], np.float32(0)
            along[:] = 0
            for i in range(dim):
                weight = loading[step, answer, i]
                logit += weight * mean[i]
                for j in range(size):
                    along[j] += weight * covariance[i, j]
            for i in range(dim):
                variance += along[i] * loading[step, answer, i]
            shrink = 1 / math.sqrt(1 + _PROBIT * variance)
            chance = 1 / (1 + math.exp(-shrink * logit))
            slope = exposure[step, answer] * shrink * chance * (1 - chance)
            chance *= exposure[step, answer]
            explained = slope**2 * variance
            noise = dispersion[step, answer] * (chance * (1 - chance) - explained)
            gain = slope / (explained + noise + 1e-9)
            for i in range(size):
                mean[i] += gain * along[i] * (value[step, answer] - chance)
                narrowing = np.float32(gain * slope * along[i])
                for j in range(size):
                    covariance[i, j] -= narrowing * along[j]
        for i in range(dim):
            for j in range(dim):
                covariance[i, j] += drift[i, j]
    return means, covariances
