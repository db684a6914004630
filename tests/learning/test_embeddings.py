import torch

from longplay.learning.embeddings import look_up


def test_lookups_add_up_to_autograds_gradient():
    torch.manual_seed(0)
    ours = torch.nn.Parameter(torch.randn(6, 4))
    theirs = ours.detach().clone().requires_grad_()
    rows, bags = torch.tensor([5, 0, 5]), torch.randint(6, (3, 5), dtype=torch.int32)
    weights = torch.randn(3, 5).clamp(min=0)
    found = look_up(ours, rows) * look_up(ours, bags, weights) + ours.sum(0)
    expected = theirs[rows] * (theirs[bags] * weights[..., None]).sum(1) + theirs.sum(0)
    torch.testing.assert_close(found, expected)
    for result in (found, expected):
        result.square().sum().backward()
    torch.testing.assert_close(ours.grad, theirs.grad)
