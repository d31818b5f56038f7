"""All that the study's test objects depend on. Planning imports this, so it imports little."""

from dataclasses import dataclass

from benchmarks.data.index import Volume
from benchmarks.data.subjects import SliceRun
from benchmarks.protocol import Detection, Table


@dataclass(frozen=True)
class RealSlices:
    """A test subject's slices that may get lesions, each with its neighbours."""

    subject: str
    volumes: tuple[Volume, ...]
    runs: tuple[SliceRun, ...]


@dataclass(frozen=True, kw_only=True)
class WantedObjects:
    """The test objects at one dose."""

    dose: float
    ladder: tuple[float, ...]  # the doses at which plain FDK is measured too
    scanner: Table  # the fields of ctsim.Scanner
    realisations: int
    detection: Detection
    real: tuple[RealSlices, ...]  # if there are none, lesions go into abdomen phantoms
    body_scale: float  # of those phantoms, against an average adult
    simulate: bool  # whether real slices are scanned again, as against given more noise
    seed: str
    projections: bool  # whether to store them too
    device: str
