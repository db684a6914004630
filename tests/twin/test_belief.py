import numpy as np
import pytest
import torch

from longplay.twin.belief import Belief, Evidence, along, on_a_new_visit, updated

NONE = torch.zeros(1, 1)


def answer(value, offset=0.0, exposure=1.0):
    parts = offset, value, 1.0, exposure, 1.0
    return Evidence(torch.ones(1, 1, 1), *(torch.tensor([[part]]) for part in parts))


def prior(lasting, visit):
    return on_a_new_visit(Belief(torch.zeros(1, 2), torch.full((1, 2, 2), lasting)), NONE + visit)


@pytest.mark.parametrize(
    ("value", "offset", "exposure"), [(1, 0, 1), (0, 0, 1), (0, 1, 0.3), (1, -1, 1)]
)
def test_an_answer_moves_the_mean_about_as_bayes_rule_does(value, offset, exposure):
    user = np.linspace(-6, 6, 2001)
    taken = exposure / (1 + np.exp(-user - offset))
    exact = np.average(user, weights=np.exp(-(user**2) / 2) * (taken if value else 1 - taken))
    belief = updated(prior(0.5, 0.5), answer(float(value), float(offset), float(exposure)), NONE)
    assert belief.mean[0, 0] == pytest.approx(exact, abs=0.03)


def test_a_new_visit_keeps_only_the_lasting_share_of_what_was_learned():
    learned = updated(prior(0.25, 0.75), answer(1.0), NONE)
    later = on_a_new_visit(learned, NONE + 0.75)
    assert later.mean[0, 0] == pytest.approx(learned.mean[0, 0] / 4)
    assert 0.95 < later.covariance[0, 0, 0] < 1


def test_the_kernel_agrees_with_one_step_after_another():
    torch.manual_seed(0)
    size, dim, starts = 9, 3, np.arange(9) % 4 == 0
    coins = [torch.rand(size, 2).round() for _ in range(2)]
    shares = [0.2 + 0.8 * torch.rand(size, 2) for _ in range(2)]
    evidence = Evidence(torch.randn(size, 2, dim), torch.randn(size, 2), *coins, *shares)
    visit, drift = 0.5 * torch.eye(dim)[None], 0.1 * torch.eye(dim)
    belief = first = Belief(torch.randn(1, dim).repeat(1, 2), torch.eye(dim).repeat(1, 2, 2))
    found = along(first, evidence, visit, drift, np.zeros(size, int), starts, np.arange(size))
    for step in range(size):
        belief = on_a_new_visit(belief, visit) if starts[step] else belief
        torch.testing.assert_close([part[0] for part in belief], [part[step] for part in found])
        belief = updated(belief, Evidence(*(part[[step]] for part in evidence)), drift)
