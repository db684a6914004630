from itertools import product

import torch

from longplay.learning.encoders.recurrence import GRU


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


def test_a_reset_forgets_everything_before_it():
    torch.manual_seed(0)
    gru, x, keep = GRU(3, 4), torch.randn(5, 2, 3), torch.ones(5, 2, 1)
    keep[1] = 0
    with torch.autocast("cpu", torch.bfloat16):
        afresh = gru(x[2:], keep[2:], torch.zeros(2, 4))
        torch.testing.assert_close(gru(x, keep, torch.randn(2, 4))[2:], afresh)


def test_serving_gives_the_states_of_training_with_a_reset_at_any_place():
    torch.manual_seed(0)
    gru, x, state = GRU(3, 4), torch.randn(5, 2, 3), torch.randn(2, 4)
    for place, rows in product(range(6), (1, 2)):
        keep = torch.ones(5, 2, 1)
        keep[place : place + 1, :rows] = 0
        torch.testing.assert_close(gru.eval()(x, keep, state), gru.train()(x, keep, state))
