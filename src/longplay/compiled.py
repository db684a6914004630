"""What the numba kernels share: their compile options, threads, and random numbers made by hashing."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache, cached_property, update_wrapper
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

logger = logging.getLogger("longplay")

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Everything in `fastmath` but the promise that no value is NaN or infinite.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
}
_INTERPRETED_STEPS = 100_000  # about a tenth of the time that numba takes to start
_interpreting = ContextVar("interpreting", default=False)


class Kernel:
    """A function that numba compiles on first use, and keeps on disk. Only then is numba imported."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.steps_left = function, _INTERPRETED_STEPS
        update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return (self.function if _interpreting.get() else self.compiled)(*arguments)

    def briefly(self, steps: int, *arguments: Any) -> Any:
        """Call it, as plain Python while all its work so far is too little to start numba for."""
        self.steps_left -= steps
        if self.steps_left < 0 or _numba.cache_info().currsize:
            return self.compiled(*arguments)
        token = _interpreting.set(True)
        try:
            with np.errstate(over="ignore"):
                return self.function(*arguments)
        finally:
            _interpreting.reset(token)

    @cached_property
    def compiled(self) -> Any:
        try:
            return _numba().njit(cache=True, **_OPTIONS)(self.function)
        except RuntimeError:  # neither the package's folder nor the user's cache can be written
            return _numba().njit(**_OPTIONS)(self.function)

    @property
    def _numba_type_(self) -> Any:
        """How numba sees it, when another kernel calls it."""
        return self.compiled._numba_type_


def kernel(function: Callable[..., Any]) -> Any:
    return Kernel(function)


class _Compiling:
    """The seconds that numba has spent compiling. One compilation may start another."""

    seconds, depth, began = 0.0, 0, 0.0


def working_clock() -> float:
    """`perf_counter`, stopped while kernels compile, so that a first run's budget is not lost."""
    return time.perf_counter() - _Compiling.seconds


@cache
def _numba() -> Any:
    import numba
    from numba.core import event

    class Notice(event.Listener):
        def on_start(self, _: Any) -> None:
            if not _Compiling.began:
                logger.info("Compiling kernels. That takes some seconds, once after an install.")
            if not _Compiling.depth:
                _Compiling.began = time.perf_counter()
            _Compiling.depth += 1

        def on_end(self, _: Any) -> None:
            _Compiling.depth -= 1
            if not _Compiling.depth:
                _Compiling.seconds += time.perf_counter() - _Compiling.began

    event.register("numba:compile", Notice())
    return numba


def in_threads(function: Callable[..., Any], shares: int, *arguments: Any) -> None:
    """Call `function(*arguments, first, stride)` on each core, or on `shares` of them if fewer."""
    stride = max(min(_numba().config.NUMBA_NUM_THREADS, shares), 1)
    if stride == 1:
        return function(*arguments, 0, 1)
    with ThreadPoolExecutor(stride) as pool:  # kernels release the interpreter's lock
        others = [pool.submit(function, *arguments, first, stride) for first in range(1, stride)]
        function(*arguments, 0, stride)
    for other in others:
        other.result()


def one_blas_thread() -> AbstractContextManager[Any]:
    """For small products between other work. Idle BLAS threads spin, and would take its cores."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = cache(ThreadpoolController)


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
def _uniforms(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    return np.array([uniform(keys[n], counters[n]) for n in range(len(keys))])


def uniforms(keys: np.ndarray, counters: np.ndarray | int) -> np.ndarray:
    """`uniform` for each key and counter, broadcast against each other."""
    both = np.broadcast_arrays(keys, counters)
    return _uniforms(*(part.flatten() for part in both)).reshape(both[0].shape)
