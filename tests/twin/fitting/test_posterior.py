import pytest
import torch
from torch.distributions import Normal, kl_divergence

from longplay.twin.fitting.posterior import Posterior, deconvolved


def test_the_divergence_is_pytorchs():
    weights = Posterior(torch.tensor([[1.0, 0.0], [-2.0, 0.5]]), 1.5)
    expected = kl_divergence(Normal(weights.mean, 0.3), Normal(0.0, 1.5))
    torch.testing.assert_close(weights.divergence(), expected.sum())
    torch.testing.assert_close(weights.divergence(torch.tensor([1])), expected[1].sum())


def test_rows_share_a_prior_as_wide_as_they_are():
    weights = Posterior(torch.tensor([[1.0, 0.0], [-3.0, 0.0]]), 1.0)
    weights.refit_prior(1.0)
    assert weights.prior.tolist() == pytest.approx([5.04, 0.04])


def test_effects_of_two_sizes_are_drawn_toward_those_sizes():
    torch.manual_seed(0)
    truth = torch.randn(2000, 1).sign()
    # Seen with a noise of 0.5, under a standard normal prior.
    means, spreads = 0.8 * (truth + 0.5 * torch.randn(2000, 1)), torch.full((2000, 1), 0.2**0.5)
    typical = [(each - 0.8 * truth).abs().median() for each in (deconvolved(means, spreads), means)]
    assert typical[0] < typical[1] / 3
