"""Choose the device, and make the most of it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from longplay.errors import LongplayError

_CPU = torch.device("cpu")


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise LongplayError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    # The count alone is not enough: it includes GPUs whose driver PyTorch cannot use.
    if kind == "cuda" and not (
        torch.cuda.is_available() and int(index or 0) < torch.cuda.device_count()
    ):
        raise LongplayError(f"PyTorch sees no GPU {name!r} that it can use. Use --device cpu.")
    return torch.device(name)


@contextmanager
def seeded(seed: int, device: torch.device = _CPU) -> Iterator[None]:
    """Seed the CPU and `device` for a block, and give the caller their random state back after it.

    No other GPU is touched: reading its state would start it, or fail if its driver is unusable.
    """
    generators = [torch.default_generator]
    if device.type == "cuda":
        torch.cuda.init()
        index = torch.cuda.current_device() if device.index is None else device.index
        generators.append(torch.cuda.default_generators[index])
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def fast_products(device: torch.device) -> torch.autocast:
    """bfloat16 matrix products, on a processor that has instructions for them."""
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast("cpu", torch.bfloat16, enabled=native)


def exact_product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b at full precision within `fast_products`, which leaves alone what is done in place."""
    if b.ndim == 3:
        return a.new_zeros(*a.shape[:2], b.shape[2]).baddbmm_(a, b)
    rows = a.flatten(0, -2)
    return a.new_zeros(len(rows), b.shape[1]).addmm_(rows, b).view(*a.shape[:-1], b.shape[1])
