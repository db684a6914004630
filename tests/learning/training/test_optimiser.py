import pytest
import torch

from longplay.learning.embeddings import EmbeddingTable
from longplay.learning.training.optimiser import Optimiser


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


def test_a_large_table_is_updated_alike_from_sparse_and_dense_gradients():
    torch.manual_seed(0)
    start, rows = torch.randn(16_000, 4), torch.randint(1, 30, (8, 10))
    rows[:, 0], mask = 0, (torch.arange(10) > 0)[:, None]  # row 0 is padding

    def fitted(look_up):
        table = EmbeddingTable(16_000, 4, std=1.0)
        table.weight.data.copy_(start)
        optimiser = Optimiser(table, 0.1, 0.2)
        for batch in rows:
            (look_up(table, batch) * mask).square().sum().backward()
            optimiser.step()
        return table.weight.detach()

    sparse, dense = fitted(EmbeddingTable.forward), fitted(lambda table, batch: table.weight[batch])
    torch.testing.assert_close(sparse, dense)
    changed = (dense != start).any(1).nonzero()[:, 0]
    assert changed.tolist() == rows[:, 1:].unique().tolist()
