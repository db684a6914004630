import torch

from longplay.learning.recurrence import GRU, _Scan


def test_the_gru_is_pytorchs():
    torch.manual_seed(0)
    ours, theirs = GRU(3, 4), torch.nn.GRU(3, 4)
    with torch.no_grad():
        theirs.weight_ih_l0.copy_(ours.gates.weight)
        theirs.bias_ih_l0.copy_(ours.gates.bias)
        theirs.weight_hh_l0.copy_(ours.recurrent.T)
        theirs.bias_hh_l0.zero_()
    x, state = torch.randn(6, 2, 3), torch.randn(2, 4)
    torch.testing.assert_close(ours(x, torch.ones(6, 2, 1), state), theirs(x, state[None])[0])


def test_its_derivative_holds_across_resets():
    torch.manual_seed(0)
    gates, weight = (
        torch.randn(s, dtype=torch.double, requires_grad=True) for s in [(5, 2, 9), (3, 9)]
    )
    keep, state = (torch.rand(5, 2, 1) > 0.3).double(), torch.randn(2, 3).double()
    assert torch.autograd.gradcheck(_Scan.apply, (gates, weight, keep, state))
