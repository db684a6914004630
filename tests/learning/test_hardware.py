import pytest
import torch

import longplay
from longplay.learning.hardware import pick_device, seeded


@pytest.fixture
def unusable_driver(monkeypatch):
    """PyTorch counts the GPU, and fails when asked to start it."""

    def fail(*_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for name in ("_lazy_init", "get_rng_state"):
        monkeypatch.setattr(torch.cuda, name, fail)


@pytest.mark.parametrize(("name", "task"), [("bc", "next-item"), ("ddpg", "ratings")])
def test_a_fit_uses_the_cpu_where_the_driver_is_unusable(chains, unusable_driver, name, task):
    assert longplay.train(chains, name, task=task, settings={"steps": 2}).card.fit.updates == 2
    with pytest.raises(longplay.LongplayError, match="--device cpu"):
        pick_device("cuda")


def test_a_seeded_block_repeats_and_leaves_the_callers_state():
    before, draws = torch.get_rng_state(), []
    for seed in (3, 3, 4):
        with seeded(seed):
            draws.append(torch.rand(1).item())
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(before, torch.get_rng_state())
