"""What the numba kernels share: their compile options, threads, and random numbers made by hashing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
import numpy as np

# Everything in `fastmath` but the promise that no value is NaN or infinite.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    options: dict[str, Any] = {"fastmath": _FAST_MATH, "error_model": "numpy"}
    return numba.njit(cache=True, nogil=True, **options)(function)


def in_threads(function: Callable[[int, int], Any], size: int, least: int = 1) -> None:
    """Call `function(first, stride)` on each core. Kernels release the interpreter's lock."""
    stride = max(min(numba.config.NUMBA_NUM_THREADS, size // least), 1)  # type: ignore[attr-defined]
    if stride == 1:
        return function(0, 1)
    with ThreadPoolExecutor(stride) as pool:
        list(pool.map(function, range(stride), [stride] * stride))


@kernel
def mix(a: int, b: int) -> np.uint64:
    """Hash two integers to 64 well-stirred bits (the SplitMix64 finaliser)."""
    x = np.uint64(a) * np.uint64(0xD1342543DE82EF95) + np.uint64(b) + np.uint64(1)
    x *= np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def uniform(key: int, counter: int) -> float:
    """Draw number `counter` of stream `key`, in (0, 1). No draw depends on another's being made."""
    return (float(mix(key, counter) >> np.uint64(12)) + 0.5) / 2.0**52


@kernel
def normal(key: int, counter: int) -> float:
    """A standard normal draw, by Box-Muller from draws `counter` and `counter + 1`."""
    radius = np.sqrt(-2 * np.log(uniform(key, counter)))
    return radius * np.cos(2 * np.pi * uniform(key, counter + 1))


@kernel
def uniforms(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    return np.array([uniform(keys[n], counters[n]) for n in range(len(keys))])
