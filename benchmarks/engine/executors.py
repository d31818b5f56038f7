"""Where jobs run: in worker processes, in this process, or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from benchmarks.engine.worker import Failure, Task, execute, start_process
from ctsim.errors import InputError

HERE = "here"
MOST_WORKERS = 4


@dataclass(frozen=True)
class Executor:
    """Takes tasks and gives futures."""

    submit: Callable[[Task], "Future[Failure | None]"]
    slots: int  # tasks worth having in flight
    threads: int  # for each task
    isolated: bool  # whether a crash spares the driver


def cores() -> int:
    """The cores that this process may use."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(available, int(os.environ.get("NUMBA_NUM_THREADS", available)))


def run_here(task: Task) -> "Future[Failure | None]":
    """Do a task at once, in this process."""
    future: Future[Failure | None] = Future()
    future.set_result(execute(task))
    return future


@contextmanager
def open_executor(scheduler: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """``scheduler`` is None for local processes, ``"here"``, ``"slurm"``, or a Dask scheduler's address."""
    count = workers or min(cores(), MOST_WORKERS)
    threads = max(1, cores() // count)
    with ExitStack() as stack:
        if scheduler == HERE:
            yield Executor(run_here, 1, threads, isolated=False)
        elif scheduler:
            pool = stack.enter_context(_dask_client(scheduler, count, stack)).get_executor(pure=False)
            yield Executor(
                lambda task: pool.submit(execute, task),
                256,
                max(1, cores() // min(cores(), MOST_WORKERS)),
                isolated=True,
            )
        else:
            import pebble

            # The processes start with the first task, so a run with nothing to do starts none.
            pool = pebble.ProcessPool(count, initializer=start_process, context=multiprocessing.get_context("spawn"))
            stack.callback(pool.join)
            stack.callback(pool.stop)
            yield Executor(lambda task: pool.schedule(execute, [task]), count + 1, threads, isolated=True)


def _dask_client(scheduler: str, jobs: int, stack: ExitStack) -> Any:
    try:
        import distributed

        if scheduler == "slurm":
            import dask_jobqueue
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'lowdose-ct-suite[cluster]'") from None
    try:
        if scheduler != "slurm":
            return distributed.Client(scheduler, timeout=20)
        return distributed.Client(stack.enter_context(dask_jobqueue.SLURMCluster(n_workers=jobs, processes=1)))
    except (OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{scheduler}: cannot reach the scheduler: {' '.join(str(error).split())}") from None
