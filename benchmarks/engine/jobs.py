"""A job: a function, its arguments, and a key that covers both and the code behind them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from ctsim.support.files import read_json, write_json
from ctsim.support.seeds import digest
from ctsim.support.sources import code_digest

OUTPUT_FILE = "output.json"
Value = TypeVar("Value")


@dataclass(frozen=True, eq=False, kw_only=True)
class Job:
    """``function(out, **arguments)`` fills the folder ``out``.

    Arguments are JSON values, paths and dataclasses of those. A job among them arrives as its own folder.
    """

    function: str  # MODULE:NAME, so that planning imports none of the code that does the work
    arguments: dict[str, Any]
    title: str
    cost: float = 0.2  # rough seconds, for the order of work and the progress bar
    method: str = ""  # the method that fails if this job does; if empty, a failure ends the run
    extra_key: Any = None  # whatever else the result depends on
    reusable: bool = True  # whether a later run could use the result
    is_check: bool = False  # it may find bad input, so it runs before long work
    caps_memory: bool = False

    @property
    def code(self) -> str:
        """A digest of the suite's code behind its function."""
        return code_digest(self.function.partition(":")[0])

    @functools.cached_property
    def key(self) -> str:
        """The name of its result in a store."""
        arguments = replace_jobs(self.arguments, lambda job: job.key)
        return digest(self.function, as_json(arguments), as_json(self.extra_key), self.code)

    @functools.cached_property
    def inputs(self) -> tuple["Job", ...]:
        """The jobs among its arguments."""
        found: list[Job] = []
        replace_jobs(self.arguments, found.append)
        return tuple(found)

    @functools.cached_property
    def volatile(self) -> bool:
        """Whether its result is deleted after the run, because it or an input is of no use to another."""
        return not self.reusable or any(job.volatile for job in self.inputs)


# In a dataclass that is passed to a job: a job while the run is planned, and that job's folder when it is read.
Folder = TypeVar("Folder", Job, Path)


def replace_jobs(value: Any, by: Callable[[Job], Any]) -> Any:
    """A copy of nested arguments with something in each job's place."""
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, Job):
        return by(value)
    if isinstance(value, dict):
        return {name: replace_jobs(item, by) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(replace_jobs(item, by) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: replace_jobs(getattr(value, field.name), by) for field in dataclasses.fields(value)}
        return type(value)(**fields)
    return value


def with_inputs(targets: Iterable[Job], is_finished: Callable[[Job], bool] = lambda job: False) -> list[Job]:
    """Some jobs and all that they need, each once, inputs first. A finished job is left out, and needs nothing."""
    found: dict[str, Job] = {}

    def visit(job: Job) -> None:
        if job.key not in found and not is_finished(job):
            for needed in job.inputs:
                visit(needed)
            found[job.key] = job

    for target in targets:
        visit(target)
    return list(found.values())


def as_json(value: Any) -> Any:
    """Dataclasses, paths and NumPy's scalars as JSON values."""
    return to_jsonable_python(value, inf_nan_mode="constants", fallback=lambda scalar: scalar.item())


def write_output(folder: Path, value: Any) -> None:
    """Write what a job has found, for :func:`read_output`."""
    write_json(folder / OUTPUT_FILE, as_json(value))


def read_output(folder: Path, kind: type[Value]) -> Value:
    """What a finished job found, as the type that it wrote."""
    return _adapter(kind).validate_python(read_json(folder / OUTPUT_FILE))  # type: ignore[arg-type]


_adapter = functools.cache(TypeAdapter)
