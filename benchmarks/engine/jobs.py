"""A job: a function, its arguments, and a key that covers both and the code behind them."""

import functools
import hashlib
import importlib.metadata
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctsim.command import PACKAGES
from ctsim.seeds import digest

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = (
    "astra-toolbox",
    "bm3d",
    "nibabel",
    "numba",
    "numpy",
    "opencv-python-headless",
    "pandas",
    "pydicom",
    "scipy",
    "torch",
)
_NAME = rf"(?:{'|'.join(PACKAGES)})(?:\.\w+)*"
_IMPORT = re.compile(rf'^\s*from ({_NAME}) import (\([^)]*\)|.*)|^\s*import ({_NAME})|"({_NAME}\.\w+)"', re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Job:
    """``function(out, **arguments)`` fills the folder ``out``. A job among the arguments arrives as its own folder."""

    function: str  # MODULE:NAME
    arguments: dict[str, Any]
    title: str
    cost: float = 0.2  # rough seconds, for the order of work and the progress bar
    owner: str = ""  # the method whose failure this job's would be; if empty, a failure ends the run
    stamp: Any = None  # whatever else the result depends on
    volatile: bool = False  # not worth keeping after the run
    key: str = field(init=False)
    inputs: tuple["Job", ...] = field(init=False)

    def __post_init__(self) -> None:
        inputs: list[Job] = []
        described = replace_jobs(self.arguments, lambda job: inputs.append(job) or job.key)  # type: ignore[func-returns-value]
        key = digest(
            self.function, described, self.stamp, code_digest(self.function.partition(":")[0]), library_versions()
        )
        vars(self).update(key=key, inputs=tuple(inputs), volatile=self.volatile or any(job.volatile for job in inputs))


def replace_jobs(value: Any, by: Callable[[Job], Any]) -> Any:
    """A copy of nested arguments with something in each job's place."""
    if isinstance(value, dict):
        return {name: replace_jobs(item, by) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [replace_jobs(item, by) for item in value]
    return by(value) if isinstance(value, Job) else value


@functools.cache
def library_versions() -> dict[str, str]:
    """The installed versions of the libraries that results depend on."""
    found = {name: next(iter(importlib.metadata.distributions(name=name)), None) for name in LIBRARIES}
    return {name: distribution.version for name, distribution in found.items() if distribution}


@functools.cache
def code_digest(module: str) -> str:
    """A digest of one of the suite's modules and of all the others that it imports, at any depth."""
    seen, waiting = set(), [module]
    while waiting:
        if (name := waiting.pop()) not in seen and _source(name):
            seen.add(name)
            waiting += _imports(name)
    return digest({name: hashlib.sha256(_source(name).encode()).hexdigest() for name in seen})


@functools.cache
def _source(module: str) -> str:
    base = ROOT.joinpath(*module.split("."))
    files = [path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file()]
    return files[0].read_text(encoding="utf-8") if files else ""


def _imports(module: str) -> Iterator[str]:
    for origin, names, plain, quoted in _IMPORT.findall(_source(module)):
        members = [f"{origin}.{name}" for name in re.findall(r"\w+", names)]
        # `from package import module` does not bring in what the package would load lazily.
        yield from members if members and all(map(_source, members)) else [origin or plain or quoted, *members]
