import numpy as np
import torch
import torch.nn.functional as F

from longplay.learning.training.sampled_items import EVERY_ITEM, Sampler


def test_the_full_gap_is_the_cross_entropy_with_its_gradient():
    torch.manual_seed(0)
    scores, action = torch.randn(5, 7, requires_grad=True), torch.tensor([0, 3, 6, 3])
    ours = EVERY_ITEM.gap(scores, scores[range(4), action], action)
    theirs = F.cross_entropy(scores[:4], action, reduction="none")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss.sum(), scores) for loss in (ours, theirs))
    )


def test_the_sampled_normaliser_is_unbiased_and_favourites_are_always_drawn():
    torch.manual_seed(0)
    sampler = Sampler(np.arange(300) ** 2, 40, 300, torch.device("cpu"))
    scores, action, estimates = torch.randn(1, 300) / 2, torch.tensor([290]), []
    for _ in range(500):
        sampler.keep(np.array([3]))
        drawn = sampler.draw()
        assert len(drawn.items.unique()) == 40 and 3 in drawn.items
        estimates.append(drawn.gap(scores[:, drawn.items], scores[:, 290], action).exp())
    exact = F.cross_entropy(scores, action).exp()
    assert abs(torch.stack(estimates).mean() / exact - 1) < 0.04
