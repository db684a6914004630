"""Choose the device, and make the most of it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from longplay.errors import LongplayError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def pick_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = name.partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise LongplayError(f"Unknown device {name!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise LongplayError(f"PyTorch sees no GPU {name!r} here. Use --device cpu.")
    return torch.device(name)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed PyTorch for a block, and give the caller their own random state back after it."""
    with torch.random.fork_rng(range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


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


@cache
def keep_freed_memory() -> None:
    """Stop glibc from returning each update's buffers to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
