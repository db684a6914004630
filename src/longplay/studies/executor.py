"""Run independent tasks in local processes, or on Ray. Each gets one thread, so results agree."""

import os
import pickle
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib

from longplay.errors import LongplayError, need_extra
from longplay.studies.user_code import SharedFile, UserCode, make_importable, user_code

_ONE_THREAD = ("OMP", "MKL", "OPENBLAS", "NUMBA")
_RETRIES = 3  # of a task whose worker died


def run_tasks[TaskT, ResultT](
    function: Callable[[TaskT], ResultT],
    tasks: Sequence[TaskT],
    ray: str | None = None,
    names: Iterable[str] = (),
    device: str = "auto",
) -> Iterator[ResultT]:
    """Yield each result as it comes. `ray` is a cluster's address, or `local` to start one.

    `names` are the models and worlds that the tasks use: workers get the code of users' own.
    """
    if not tasks:
        return
    code = user_code(names)
    if ray:
        yield from _on_ray(function, tasks, ray, code, device)
        return
    # Workers are kept between calls, with what they have imported, until these arguments change.
    start = {"initializer": _start_worker, "initargs": (os.getpid(), code)}
    with joblib.parallel_config("loky", inner_max_num_threads=1, **start):
        parallel = joblib.Parallel(
            max(workers(), 2), return_as="generator_unordered", batch_size=1, max_nbytes=None
        )
        yield from parallel(joblib.delayed(function)(task) for task in tasks)


def share(path: Path, ray: str | None) -> SharedFile:
    """A file that any number of tasks can name, and that crosses to each node once."""
    return SharedFile(path.absolute(), _connected(ray).put(path.read_bytes()) if ray else None)


def workers(ray: str | None = None) -> int:
    return int(_connected(ray).cluster_resources().get("CPU", 1)) if ray else joblib.cpu_count()


def _start_worker(parent: int, code: UserCode) -> None:
    def end_with_parent() -> None:
        """A parent that is killed cannot tell its workers, which are then given to another."""
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    make_importable(code)


def _on_ray[TaskT, ResultT](
    function: Callable[[TaskT], ResultT],
    tasks: Sequence[TaskT],
    address: str,
    code: UserCode,
    device: str,
) -> Iterator[ResultT]:
    ray, gpus = _connected(address), int(device.startswith("cuda"))
    if gpus and (device != "cuda" or not ray.cluster_resources().get("GPU")):
        raise LongplayError(
            f"Ray cannot give its tasks the device {device!r}. Use --device cuda on a cluster that "
            "has GPUs, or --device cpu."
        )
    # Ray keeps a worker to one environment, so changed code gets workers that have not imported it.
    variables = {f"{library}_NUM_THREADS": "1" for library in _ONE_THREAD}
    variables["LONGPLAY_USER_CODE"] = joblib.hash(code)
    remote = ray.remote(
        num_cpus=1, num_gpus=gpus, max_retries=_RETRIES, runtime_env={"env_vars": variables}
    )(_run_pickled)
    # Ray refuses a large function, and not a large argument. These are pickled here, as they can
    # only be unpickled once the code is there, and as Ray would make their arrays read-only.
    shared = ray.put(code), ray.put(ray.cloudpickle.dumps(function))
    pending = [remote.remote(*shared, _Pickled(task)) for task in tasks]
    try:
        while pending:
            (done,), pending = ray.wait(pending)
            yield ray.get(done)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.WorkerCrashedError:
        raise LongplayError(
            f"A task's worker died {_RETRIES + 1} times. Check the memory of the cluster's nodes."
        ) from None
    finally:
        for task in pending:
            ray.cancel(task)


class _Pickled:
    """An object that is sent as its pickle. Ray goes on counting the references within it."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        from ray import cloudpickle

        return bytes, (cloudpickle.dumps(self.content),)


def _run_pickled(code: UserCode, function: bytes, task: bytes) -> Any:
    make_importable(code)
    return pickle.loads(function)(pickle.loads(task))


def _connected(address: str) -> Any:
    # Ray reads these on import. Left alone, it reports usage to its makers, and a local cluster
    # listens on the machine's outward address.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    ray = need_extra("ray", "ray")
    if not ray.is_initialized():
        try:
            ray.init(address, include_dashboard=False, logging_level="warning")
        except (ConnectionError, ValueError) as error:
            raise LongplayError(f"Cannot reach Ray at {address}: {error}") from None
    return ray
