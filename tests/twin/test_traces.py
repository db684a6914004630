import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from longplay.twin.traces import DECAYS, faded, sums_before


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(0, 99))
def test_the_scan_and_its_gradient_are_those_of_one_step_after_another(later_starts, seed):
    starts, generator = np.array([True, *later_starts]), torch.Generator().manual_seed(seed)
    added = torch.randn(len(starts), 3, generator=generator, requires_grad=True)
    weights = torch.randn(len(starts), len(DECAYS), 3, generator=generator)
    sums = []
    for step, fresh in enumerate(starts):
        sums.append(
            0 * added[:1, None].expand(1, 5, 3) if fresh else faded(sums[-1], added[[step - 1]])
        )
    both = torch.cat(sums), sums_before(added, starts)
    torch.testing.assert_close(*both)
    torch.testing.assert_close(
        *(torch.autograd.grad((each * weights).sum(), added) for each in both)
    )
