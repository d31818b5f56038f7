"""Running the jobs that are not in the cache, each when its inputs are ready."""

import heapq
import uuid
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from benchmarks.engine.executors import Executor, run_here
from benchmarks.engine.history import History, claim_history
from benchmarks.engine.jobs import Job, Value, read_output, replace_jobs, with_inputs
from benchmarks.engine.observations import Observation
from benchmarks.engine.store import Store
from benchmarks.engine.worker import Failure, Hooks, Task, failure_of_ended_process
from ctsim.support.errors import InputError
from ctsim.support.files import write_text
from ctsim.support.progress import progress_bar

TITLE_WIDTH = 44


class _Queue:
    """Jobs in an order that their inputs allow. Of those that are ready, the one with most work behind it is first."""

    def __init__(self, jobs: list[Job]) -> None:
        self._jobs = {job.key: job for job in jobs}
        needs = {job.key: {needed.key for needed in job.inputs} & self._jobs.keys() for job in jobs}
        self._work_behind: dict[str, float] = defaultdict(float)
        for job in reversed(jobs):
            self._work_behind[job.key] += job.cost
            for key in needs[job.key]:
                self._work_behind[key] = max(self._work_behind[key], self._work_behind[job.key])
        self._sorter = TopologicalSorter(needs)
        self._sorter.prepare()
        self._ready: list[tuple[float, str]] = []

    def pop(self) -> Job | None:
        """The next job whose inputs are finished, if there is one."""
        for key in self._sorter.get_ready():
            heapq.heappush(self._ready, (-self._work_behind[key], key))
        if not self._ready:
            return None
        _, key = heapq.heappop(self._ready)
        return self._jobs[key]

    def finish(self, job: Job) -> None:
        """Let the jobs that need this one go ahead."""
        self._sorter.done(job.key)


@dataclass
class Runner:
    """One run's view of a store."""

    store: Store
    executor: Executor
    hooks: Hooks = field(default_factory=Hooks)
    timeout_s: float | None = None  # for a method on one image
    dry: bool = False  # the run only lists its work
    failures: dict[str, Failure] = field(default_factory=dict)  # by method
    _finished: set[str] = field(default_factory=set)
    _volatile: set[str] = field(default_factory=set)
    _name: str = field(default_factory=lambda: uuid.uuid4().hex)
    _histories: dict[str, History] = field(default_factory=dict)
    _held: ExitStack = field(default_factory=ExitStack)

    def folder(self, job: Job) -> Path:
        """Where a finished job's files are."""
        return self.store.folder(job.key)

    def output(self, job: Job, kind: type[Value]) -> Value:
        """What a finished job found."""
        return read_output(self.folder(job), kind)

    def missing(self, targets: Iterable[Job]) -> list[Job]:
        """The jobs that must run for the targets to be finished, inputs first."""
        return with_inputs(targets, self._is_finished)

    def _is_finished(self, job: Job) -> bool:
        if job.key not in self._finished and self.store.has(job.key):
            self._finished.add(job.key)
        return job.key in self._finished

    def run(self, targets: Iterable[Job], here: bool = False, quiet: bool = False) -> None:
        """Finish the targets, except those of a method that fails. ``here`` keeps the work in this process."""
        jobs = self.missing(targets)
        queue = _Queue(jobs)
        submit = run_here if here else self.executor.submit
        running: dict[Future[Failure | None], tuple[Job, Task]] = {}
        finished_cost = 0.0
        with progress_bar(what="working", total=sum(job.cost for job in jobs), show=not quiet) as bar:
            while True:
                while len(running) < self.executor.slots and (job := queue.pop()):
                    if job.method not in self.failures:
                        task = self._task(job, here)
                        running[submit(task)] = job, task
                if not running:
                    return
                for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    job, task = running.pop(future)
                    finished_cost += job.cost
                    if failure := _failure_of(future, task):
                        self._fail(job, failure)
                    else:
                        self._finished.add(job.key)
                        queue.finish(job)
                if not quiet:
                    self._show_progress(bar, finished_cost, [job for job, _ in running.values()])

    def history(self, identity: str, known: set[Observation]) -> History:
        """The history that this run adds to for a plug-in. See :mod:`benchmarks.engine.history`."""
        if identity not in self._histories:
            self._histories[identity] = claim_history(self.store, identity, known, self._held)
        return self._histories[identity]

    def generation(self, name: str, renew: bool) -> str:
        """A token for the keys of a group of jobs. Renewing it leaves their results so far unused for good."""
        file = self.store.scratch(name, "generation")
        if not renew:
            return file.read_text() if file.exists() else ""
        if not self.dry:
            write_text(file, self._name)
        return self._name

    def close(self) -> None:
        """Release the histories, and delete the results that no later run could use."""
        self._held.close()
        for key in self._volatile:
            self.store.remove(key)

    def _task(self, job: Job, here: bool) -> Task:
        if job.volatile:
            self._volatile.add(job.key)
        return Task(
            function=job.function,
            arguments=replace_jobs(job.arguments, self.folder),
            key=job.key,
            code=job.code,
            store=self.store,
            run=self._name,
            hooks=self.hooks,
            threads=self.executor.threads,
            guarded=bool(job.method) and self.executor.isolated and not here,
            caps_memory=job.caps_memory,
            timeout_s=self.timeout_s,
        )

    def _fail(self, job: Job, failure: Failure) -> None:
        if failure.fatal or (failure.bad_input and not job.method):
            raise InputError(failure.cause)
        if not job.method:
            raise RuntimeError(f"{job.title} failed: {failure.cause}\n{failure.log}")
        self.failures.setdefault(job.method, failure)

    def _show_progress(self, bar: Any, finished_cost: float, running: list[Job]) -> None:
        if running:
            bar.set_description_str(running[0].title[:TITLE_WIDTH].ljust(TITLE_WIDTH), refresh=False)
        done = finished_cost + sum(job.cost * self._share_done(job) for job in running)
        bar.update(max(0, min(done, bar.total) - bar.n))

    def _share_done(self, job: Job) -> float:
        with suppress(OSError, ValueError):
            return float(self.store.scratch(job.key, "progress").read_text())
        return 0.0


def _failure_of(future: "Future[Failure | None]", task: Task) -> Failure | None:
    try:
        return future.result()
    except Exception as error:
        return failure_of_ended_process(task, getattr(error, "exitcode", None))
