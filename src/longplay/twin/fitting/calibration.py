"""Hold a simulator to the log's own rates of feedback and of leaving.

The fit meets those rates on average over its posterior. One simulator from it does not: the mean
weights give too few of a rare outcome, since a sigmoid is convex there.
"""

from dataclasses import replace

import torch
from torch import Tensor

from longplay.twin.fitting.variational import Variational
from longplay.twin.simulator import Simulator

_BATCHES = 8  # of the log
_ROUNDS = 3  # the logit of a mean moves a little less than its intercept


@torch.no_grad()
def calibrated(simulator: Simulator, posterior: Variational, hidden: Tensor) -> Simulator:
    """With other intercepts. `hidden` has the mean hidden user of each of the sample's episodes."""
    parts = []
    for batch in posterior.sample.batches[:_BATCHES]:
        slates, known = batch.steps.slates, batch.could_leave > 0
        doubt = posterior.users.variance[batch.users] + posterior.visits.variance[batch.visits]
        user = (hidden[batch.visits] + doubt.sqrt() * torch.randn_like(doubt))[batch.episode]
        user = user + simulator.by_context[batch.context].sum(1)
        traces = simulator.along(slates, batch.steps.starts)
        answers = simulator.logits(traces, user, slates.slot), *simulator.outcomes.observed(slates)
        parts.append((*answers, simulator.leaving_logits(traces)[known], batch.left[known]))
    logits, values, observed, exposure, leaving, left = map(torch.cat, zip(*parts, strict=True))
    bias = _shift(*(part.flatten(0, 1) for part in (logits, values, observed * exposure)))
    leaving_bias = simulator.leaving_bias + _shift(leaving, left, torch.ones_like(left))
    return replace(simulator, bias=simulator.bias + bias, leaving_bias=leaving_bias)


def _shift(logits: Tensor, values: Tensor, weights: Tensor) -> Tensor:
    """What to add to each column of `logits` for their weighted sigmoids to sum as `values` do.

    >>> _shift(torch.zeros(4), torch.tensor([1.0, 1, 1, 0]), torch.ones(4)).exp().round(decimals=2)
    tensor(3.)
    """
    total, shift = weights.sum(0) + 1e-9, torch.zeros(logits.shape[1:])
    for _ in range(_ROUNDS):
        rate = (weights * (logits + shift).sigmoid()).sum(0) / total
        shift = shift + (values.sum(0) / total).logit(1e-5) - rate.logit(1e-5)
    return shift
