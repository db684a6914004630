import pytest
import torch

from longplay.learning.optimiser import Optimiser


@pytest.mark.parametrize("sparse", [False, True])
def test_steps_are_adamws_where_every_row_is_used(sparse):
    torch.manual_seed(0)
    start = torch.randn(3, 4)
    ours, theirs = (
        torch.nn.Embedding(3, 4, _weight=start.clone(), sparse=s) for s in (sparse, False)
    )
    steps = [
        Optimiser(ours, 0.1, 0.2),
        torch.optim.AdamW(theirs.parameters(), 0.1, (0.9, 0.99), weight_decay=0.2),
    ]
    for _ in range(5):
        theirs.zero_grad()
        for table, optimiser in zip((ours, theirs), steps, strict=True):
            table(torch.tensor([2, 0, 1, 2])).square().sum().backward()
            optimiser.step()
    torch.testing.assert_close(ours.weight, theirs.weight, atol=1e-4, rtol=1e-4)
