"""What the scanning job leaves for the jobs that measure a method."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.engine.jobs import read_output
from benchmarks.protocol import Task
from benchmarks.studies.physics.layout import Site

EDGE_RADIUS_MM = 25.0
EDGES = {25: (-45.0, -45.0), 100: (-45.0, 45.0), 300: (45.0, -45.0), 900: (45.0, 45.0)}  # contrast in HU, and place
EDGES_CASE = 0
RECORD_FOLDER = "record"
# Arrays of a case without lesions
LESIONS = "lesions"  # what they would add to its scored slice
HOST_MASK = "hosts"


@dataclass(frozen=True)
class StoredPair:
    """The numbers of two cases with the same noise: one without lesions, and one with."""

    background: str
    group: str
    absent: int
    present: int
    sites: list[Site]


@dataclass(frozen=True, kw_only=True)
class InputScores:
    """Plain FDK's d′ in one background."""

    cho: list[list[float]]  # by task and group
    ideal: list[float]  # by task
    ladder: list[tuple[float, float]]  # doses, with the first task's mean at each


@dataclass(frozen=True)
class ObjectsRecord:
    """The lesions, where they are, and how the input shows them."""

    tasks: list[Task]
    pairs: list[StoredPair]
    inputs: dict[str, InputScores]  # by background; without anatomy if the scans have no room for lesions


def read_record(prepared: Path) -> ObjectsRecord:
    """The record beside a folder's cases."""
    return read_output(prepared / RECORD_FOLDER, ObjectsRecord)
