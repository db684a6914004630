"""Run independent tasks in local processes, or on Ray. Each gets one thread, so results agree."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
from joblib.externals.loky import get_reusable_executor

from longplay.errors import LongplayError, need_extra

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

_ONE_THREAD = ("OMP", "MKL", "OPENBLAS", "NUMBA")
_RETRIES = 3  # of a task whose worker died


def run_tasks(
    function: Callable[[TaskT], ResultT], tasks: Sequence[TaskT], ray: str | None = None
) -> Iterator[ResultT]:
    """Yield each result as it comes. `ray` is a cluster's address, or `local` to start one."""
    if not tasks:
        return
    if ray:
        yield from _on_ray(function, tasks, ray)
        return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        parallel = joblib.Parallel(
            max(workers(), 2), return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        yield from parallel(joblib.delayed(function)(task) for task in tasks)


def renew_workers() -> None:
    """Local workers are kept between calls, with the code that they have imported."""
    get_reusable_executor(reuse=True).shutdown()


def workers(ray: str | None = None) -> int:
    return int(_connected(ray).cluster_resources().get("CPU", 1)) if ray else joblib.cpu_count()


def _on_ray(
    function: Callable[[TaskT], ResultT], tasks: Sequence[TaskT], address: str
) -> Iterator[ResultT]:
    ray = _connected(address)
    remote = ray.remote(num_cpus=1, max_retries=_RETRIES)(lambda task: function(task))
    pending = [remote.remote(task) for task in tasks]
    while pending:
        (done,), pending = ray.wait(pending)
        yield ray.get(done)


def _connected(address: str) -> Any:
    # Ray reads these on import. Left alone, it reports usage to its makers, and a local cluster
    # listens on the machine's outward address.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = need_extra("ray", "ray")
    if not ray.is_initialized():
        threads = {f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD}
        try:
            ray.init(
                address,
                include_dashboard=False,
                logging_level="warning",
                runtime_env={"env_vars": threads},
            )
        except (ConnectionError, ValueError) as error:
            raise LongplayError(f"Cannot reach Ray at {address}: {error}") from None
    return ray
