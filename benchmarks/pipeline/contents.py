"""What goes into a results folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from benchmarks.engine.jobs import Folder
from benchmarks.studies.rows import ResultPart, RowKey
from reports.results.record import RunRecord


@dataclass(frozen=True)
class ModelPart(Generic[Folder]):
    """A fitted method, to be stored with the results."""

    method: str  # its title
    key: RowKey
    doses: tuple[float, ...]  # at which it was fitted
    study: str  # that it was tuned for, or all
    folder: Folder


@dataclass(frozen=True, kw_only=True)
class Contents(Generic[Folder]):
    """All that the last job of a run gathers."""

    record: RunRecord
    rows: list[ResultPart[Folder]]
    samples: dict[str, list[ResultPart[Folder]]]  # by study
    saved: list[ResultPart[Folder]]  # whose images are all written
    models: list[ModelPart[Folder]]
    logs: dict[str, str]  # of the methods that failed, by file name
    baselines: Path | None  # shipped results to set beside these
    with_report: bool
