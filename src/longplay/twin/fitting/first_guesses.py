"""Where a simulator's fit starts. From random weights, it would lose small effects to its priors."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from longplay.compiled import kernel
from longplay.twin.fitting.sample import Sample

_FOLLOWING = 0.8  # the discount on what followed a pick
_PRIOR_PICKS = 30


@dataclass(frozen=True)
class FirstGuesses:
    shown: Tensor  # (slots,) counts
    chosen: Tensor  # (slots,) counts of own choices
    engaged: Tensor  # (slots,) sums of the first outcome
    means: Tensor  # (outcomes,)
    dispersion: Tensor  # (outcomes,)
    leaving: Tensor  # the chance at each step
    users: Tensor  # (users, dim)
    items: Tensor  # (slots, dim)
    pushes: Tensor  # (slots, 2) from the leaving, and from the feedback, that followed each item

    @classmethod
    def of(cls, sample: Sample, dim: int) -> FirstGuesses:
        batches, size = sample.batches, sample.n_slots
        parts = [sample.outcomes.observed(batch.steps.slates)[:2] for batch in batches]
        values, observed = (torch.cat(each) for each in zip(*parts, strict=True))
        slot = torch.cat([batch.steps.slates.slot for batch in batches])
        user = torch.cat([batch.users[batch.steps.row] for batch in batches])
        left, known = (
            torch.cat([getattr(batch, name) for batch in batches])
            for name in ("left", "could_leave")
        )
        own_slot = torch.cat([batch.own_slot for batch in batches])
        own_user = torch.cat([batch.users[batch.own_episode] for batch in batches])

        counts = observed.sum((0, 1)).clamp(min=1)
        means = (values.sum((0, 1)) / counts).clamp(1e-4, 1 - 1e-4)
        surprise = (values - means) * observed
        variance = surprise.square().sum((0, 1)) / counts
        dispersion = (variance / (means * (1 - means))).clamp(0.01, 1)
        dispersion[: int(sample.outcomes.has_take)] = 1
        leaving = ((left * known).sum() + 0.01) / (known.sum() + 1)
        shown, engaged = observed[..., 0], values[..., 0]

        def by_slot(weights: Tensor) -> Tensor:
            return slot.flatten().bincount(weights.flatten(), size).float()

        def followed(residual: Tensor) -> Tensor:
            weights = shown * (engaged if sample.outcomes.has_take else 1)
            starts = np.concatenate([batch.steps.starts for batch in batches])
            later = torch.from_numpy(_discounted(residual.numpy(), starts))
            found = by_slot(weights * later[:, None]) / (by_slot(weights) + _PRIOR_PICKS)
            return found / (found.std().nan_to_num() + 1e-9)

        taste = shown + surprise[..., 0] / (variance[0].sqrt() + 1e-6)
        cells = torch.stack([user[:, None].expand_as(slot)[shown > 0], slot[shown > 0]])
        users, items = _factors(
            torch.cat([cells, torch.stack([own_user, own_slot])], 1),
            torch.cat([taste[shown > 0], torch.ones(len(own_slot))]),
            (int(user.max()) + 1, size),
            dim,
        )
        return cls(
            by_slot(shown),
            own_slot.bincount(minlength=size).float(),
            by_slot(engaged),
            means,
            dispersion,
            leaving,
            users,
            items,
            torch.stack([followed((left - leaving) * known), followed(surprise.sum((1, 2)))], 1),
        )


@kernel
def _discounted(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """For each step, the discounted sum of the later values of its episode."""
    later = np.zeros(len(values))
    for step in range(len(values) - 1, 0, -1):
        if not starts[step]:
            later[step - 1] = values[step] + _FOLLOWING * later[step]
    return later.astype(np.float32)


def _factors(
    cells: Tensor, values: Tensor, shape: tuple[int, int], dim: int
) -> tuple[Tensor, Tensor]:
    """The leading singular vectors but for the first, which is popularity; each with a variance of 1."""
    matrix = torch.sparse_coo_tensor(cells, values, shape, check_invariants=False).coalesce()
    cells, values = matrix.indices(), matrix.values().sign() * matrix.values().abs().sqrt()
    for axis in (0, 1):
        values = values / cells[axis].bincount()[cells[axis]] ** 0.25
    matrix = torch.sparse_coo_tensor(cells, values, shape, check_invariants=False)
    left, _, right = torch.svd_lowrank(matrix, min(2 * dim, *shape), niter=4)
    users, items = (
        torch.nn.functional.pad(side[:, 1:] * len(side) ** 0.5, (0, dim))[:, :dim].clamp(-3, 3)
        for side in (left, right)
    )
    # One item says nothing of a taste, and a user who stood for it would take over its appeal.
    return users * (cells[0].bincount(minlength=shape[0]) > 1)[:, None], items
