"""Subjects: phantoms by their recipes, and patients by their volumes."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from benchmarks.data.index import Volume
from benchmarks.protocol import ALL_PHANTOM_SLICES, Table

TRAIN = "train"
VALIDATION = "validation"
TEST = "test"
ROLES = (TRAIN, VALIDATION, TEST)


class Material(Enum):
    """The two kinds of scan that a subject can give."""

    STILL = "still images"
    SERIES = "time series"


@dataclass(frozen=True, kw_only=True)
class PhantomRecipe:
    """What every phantom is made from. A fingerprint covers these fields under these names."""

    seed: int
    size: int  # pixels a side, as reconstructed
    fineness: float  # how much more finely it is painted
    slices: int | Literal["all"]
    thickness_mm: float

    @property
    def slice_count(self) -> int:
        """How many slices it has."""
        return ALL_PHANTOM_SLICES if self.slices == "all" else self.slices

    def used_slices(self, training: bool) -> list[int]:
        """The slices that methods get."""
        return list(range(self.slice_count))


@dataclass(frozen=True, kw_only=True)
class BodyRecipe(PhantomRecipe):
    """A still phantom of a head, a chest or an abdomen."""

    anatomy: str
    scored_slices: int
    scale: float | None

    def used_slices(self, training: bool) -> list[int]:
        """All slices for training, and otherwise a few that are evenly spread."""
        count = self.slice_count if training else min(self.scored_slices, self.slice_count)
        return [int((number + 0.5) * self.slice_count / count) for number in range(count)]


@dataclass(frozen=True, kw_only=True)
class StrokeRecipe(PhantomRecipe):
    """A head phantom through which a bolus passes."""

    frames: int
    dt_s: float
    pattern: str
    residue: str
    dispersion: float


@dataclass(frozen=True, kw_only=True)
class Subject:
    """One subject's still images, or its series. It has either a ``phantom`` or ``volumes``."""

    name: str
    role: str
    material: Material
    phantom: BodyRecipe | StrokeRecipe | None = None
    volumes: tuple[Volume, ...] = ()
    marks: tuple[str, ...] = ()  # digests of its case name and PatientID, which other data may share

    @property
    def is_series(self) -> bool:
        """Whether it is a time series."""
        return self.material is Material.SERIES

    @property
    def supplied_doses(self) -> set[float]:
        """The doses at which the data set has its own low-dose images."""
        return {dose for volume in self.volumes for dose in volume.low}

    @property
    def hashes(self) -> set[str]:
        """What identifies it, whatever it is called."""
        if self.phantom:
            return {self.name}
        return {one for volume in self.volumes for one in volume.full.hashes if one}


@dataclass(frozen=True)
class SliceRun:
    """Neighbouring slices of one of a subject's volumes, which are prepared together as one case."""

    volume: int
    start: int
    stop: int
    scored: tuple[int, ...]  # those that methods are run on; the others serve as their neighbours


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """All that a subject's prepared images depend on."""

    subject: str
    phantom: BodyRecipe | StrokeRecipe | None
    volumes: tuple[Volume, ...]
    runs: tuple[SliceRun, ...]
    training: bool
    doses: tuple[float, ...]  # lowest first
    simulate: bool  # whether it is scanned again, as against given more noise
    against_object: bool  # whether the reference is the phantom itself, and not its noise-free image
    scanner: Table  # the fields of ctsim.Scanner
    c_arm: Table | None
    crop: int | Literal["none"]
    window: tuple[float, float]
    seed: str
    projections: bool  # whether to store them too
    device: str
