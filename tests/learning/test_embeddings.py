import torch

from longplay.learning.embeddings import weighted_sums


def test_weighted_sums_have_autograds_gradient():
    torch.manual_seed(0)
    table = torch.randn(6, 4, requires_grad=True)
    rows, weights = torch.randint(6, (3, 5), dtype=torch.int32), torch.randn(3, 5).clamp(min=0)
    results = weighted_sums(table, rows, weights), (table[rows] * weights[..., None]).sum(1)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(x.square().sum(), table) for x in results))
