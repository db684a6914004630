"""Weights with a Gaussian posterior, under a prior whose width is learned from the log.

This is mean-field variational inference with automatic relevance determination (Tipping, 2001).
Weights that the log gives no ground for shrink to zero, so no penalty has to be set by hand.
"""

import torch
from torch import Tensor, nn

_FIRST_SPREAD = 0.2  # of the prior's
_NARROWEST = 1e-3
_GRID, _ROUNDS = 41, 100


class Posterior(nn.Module):
    """With `pooled`, the rows of a table share one prior. Otherwise each weight has its own."""

    prior: Tensor  # the variance

    def __init__(self, mean: Tensor, spread: float, pooled: bool = True) -> None:
        super().__init__()
        self.mean, self.pooled = nn.Parameter(mean.float().contiguous()), pooled
        self.log_spread = nn.Parameter(torch.full_like(self.mean, _FIRST_SPREAD * spread).log())
        shape = mean.shape[1:] if pooled else mean.shape
        self.register_buffer("prior", torch.full(shape, spread**2))

    def forward(self, rows: Tensor | None = None) -> Tensor:
        """A draw in training, and otherwise the mean."""
        mean, log_spread = self._of(rows)
        return mean + log_spread.exp() * torch.randn_like(mean) if self.training else mean

    def divergence(self, rows: Tensor | None = None, share: Tensor | float = 1.0) -> Tensor:
        """The KL divergence from the prior."""
        mean, log_spread = self._of(rows)
        moment = (mean.square() + (2 * log_spread).exp()) / self.prior
        return (share * ((moment + self.prior.log() - 1) / 2 - log_spread)).sum()

    @property
    def variance(self) -> Tensor:
        return (2 * self.log_spread).exp()

    @torch.no_grad()
    def refit_prior(self, rate: float) -> None:
        moment = self.mean.square() + self.variance
        if len(moment):
            self.prior.lerp_(moment.mean(0) if self.pooled else moment, rate)
            self.prior.clamp_(min=_NARROWEST**2)

    def _of(self, rows: Tensor | None) -> tuple[Tensor, Tensor]:
        if rows is None:
            return self.mean, self.log_spread
        return self.mean.index_select(0, rows), self.log_spread.index_select(0, rows)


def deconvolved(means: Tensor, spreads: Tensor, sharpness: float = 1.0) -> Tensor:
    """The means of (rows, columns) Gaussian posteriors, under a prior of any shape for each column.

    Effects are often of a few sizes: most items are harmless, and some are not. A Gaussian prior would
    leave differences among the harmless ones, for a policy to chase. The prior here is the
    nonparametric maximum likelihood one (Kiefer and Wolfowitz, 1956), found by EM on a grid.
    `sharpness` is the weight that the Gaussian prior had against the data.
    """
    low, high = means.aminmax(dim=0)
    grid = torch.lerp(low, high, torch.linspace(0, 1, _GRID)[:, None, None])
    spreads = spreads.maximum((high - low) / _GRID) + 1e-9
    prior = (grid - means.mean(0)).square() / (means.var(0) + spreads.square().mean(0))
    likelihood = (sharpness * (prior - ((grid - means) / spreads).square()) / 2).softmax(0)
    posterior = likelihood
    for _ in range(_ROUNDS):
        posterior = likelihood * (posterior.mean(1, keepdim=True) + 1e-12)
        posterior = posterior / posterior.sum(0)
    found = (posterior * grid).sum(0)
    # Only their shape is new: the weights that read them were fitted to their old size.
    found = found - found.mean(0)
    return means.mean(0) + found * (found * means).sum(0) / (found.square().sum(0) + 1e-12)
