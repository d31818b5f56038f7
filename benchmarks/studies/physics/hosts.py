"""What lesions are put into: thin volumes that can be scanned again and again."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.data.targets import real_targets
from benchmarks.studies.physics.wanted import RealSlices, WantedObjects
from ctsim.lesions import Sphere, paint_spheres, with_blur_of
from ctsim.measure.edges import disc
from ctsim.operators.interface import project
from ctsim.phantoms import make_phantom
from ctsim.projections import Projections, acquire
from ctsim.reduction.estimate import estimate_noise
from ctsim.reduction.insertion import reduce_dose
from ctsim.scan import Scan
from ctsim.scanner import Scanner
from ctsim.support.errors import errors_naming
from ctsim.support.seeds import derive_seed
from reports.results.vocabulary import PHYSICS_STUDY

GRID = 512  # pixels a side of a phantom's reconstruction
PAINTED = 768  # and of the phantom itself
SLICES = 3
THICKNESS_MM = 3.0
WATER_RADIUS_MM = 145.0
WATER_PIXEL_MM = 0.75

Region = tuple[slice, slice]
Placed = Sequence[tuple[Sphere, tuple[float, float]]]  # lesions, each at (y, x) mm from the axis


class Host:
    """One slice, or one between its two neighbours. Its images are ``(realisations, slices, y, x)`` in HU.

    Attributes:
        clean: ``(slices, y, x)``: the whole field without added noise.
        spacing_mm: The size of its voxels.
    """

    clean: np.ndarray
    spacing_mm: tuple[float, float, float]

    @property
    def middle(self) -> int:
        """The slice that is scored."""
        return len(self.clean) // 2

    def scan(self, region: Region, dose: float, count: int, seed: Any, slices: Sequence[int]) -> np.ndarray:
        """Some slices under ``count`` realisations of the noise."""
        raise NotImplementedError

    def lesion_images(self, region: Region, layouts: Sequence[Placed]) -> np.ndarray:
        """What each layout of lesions adds to the images."""
        raise NotImplementedError


class SimulatedHost(Host):
    """An object in the simulated scanner. Each slice is scanned in the central plane."""

    def __init__(self, target: Scan, scanner: Scanner, grid: tuple[int, int] | None, device: str) -> None:
        self._target = target
        thick_mm = (target.thickness_mm, *target.spacing_mm[1:])
        self._projections = acquire(target.hu, thick_mm, scanner, grid=grid, device=device)
        self.clean = self._projections.reconstruct()
        self.spacing_mm = (target.spacing_mm[0], *self._projections.spacing_mm[1:])

    def measured(self, region: Region, dose: float, count: int, seed: Any, z: int) -> Projections:
        """One slice's noisy projections, with a row for each realisation."""
        return self.repeated(region, count, z).at_dose(dose, seed, z)

    def repeated(self, region: Region, count: int, z: int) -> Projections:
        """The same without noise."""
        one = self._projections.cropped(*region)
        return replace(
            one,
            sinogram=one.sinogram[[z] * count],
            incident_counts=one.incident_counts[[z]],
            shape=(count, *one.shape[1:]),
        )

    def scan(self, region: Region, dose: float, count: int, seed: Any, slices: Sequence[int]) -> np.ndarray:
        sinograms = [self.measured(region, dose, count, seed, z).sinogram for z in slices]
        return self._reconstructed(region, np.stack(sinograms, axis=1))

    def lesion_sinograms(self, layouts: Sequence[Placed]) -> np.ndarray:
        """``(layouts, slices, views, columns)``: what the lesions add to the line integrals."""
        target = self._target
        whole = self._projections
        hu = np.concatenate(
            [paint_spheres(target.hu.shape, target.spacing_mm, target.thickness_mm, one) for one in layouts]
        )
        hu *= np.float32(whole.scanner.water_per_mm / 1000)
        spacing_mm = (whole.spacing_mm[0], *target.spacing_mm[1:])
        sinograms = project(hu, spacing_mm, whole.geometry, planar=True, device=whole.device)
        return sinograms.reshape(len(layouts), *whole.sinogram.shape)

    def lesion_images(self, region: Region, layouts: Sequence[Placed]) -> np.ndarray:
        vacuum_hu = -1000
        return self._reconstructed(region, self.lesion_sinograms(layouts)) - vacuum_hu

    def _reconstructed(self, region: Region, sinograms: np.ndarray) -> np.ndarray:
        rows = sinograms.reshape(-1, *sinograms.shape[2:])
        cropped = self._projections.cropped(*region)
        images = replace(cropped, shape=(len(rows), *cropped.shape[1:])).reconstruct(rows)
        return images.reshape(*sinograms.shape[:2], *images.shape[1:])


class LoweredHost(Host):
    """A real scan that is given more noise. Its own noise is the same in every realisation, as anatomy is."""

    def __init__(self, scan: Scan, scanner: Scanner) -> None:
        self._scanner = scanner
        self._thickness_mm = scan.thickness_mm
        self._noise = estimate_noise(scan, scanner)
        self.clean = scan.hu
        self.spacing_mm = scan.spacing_mm

    def scan(self, region: Region, dose: float, count: int, seed: Any, slices: Sequence[int]) -> np.ndarray:
        frames = np.repeat(self.clean[None, slices], count, axis=0)
        repeats = Scan(frames, (self._thickness_mm, *self.spacing_mm[1:]), np.arange(count))
        noise = replace(self._noise, sd_hu=self._noise.sd_hu[list(slices)])
        return reduce_dose(repeats, dose, seed, model=noise, scanner=self._scanner).frames[(..., *region)]

    def lesion_images(self, region: Region, layouts: Sequence[Placed]) -> np.ndarray:
        sharp = np.stack([paint_spheres(self.clean.shape, self.spacing_mm, self._thickness_mm, one) for one in layouts])
        return with_blur_of(self._noise, sharp[(..., *region)], self.spacing_mm)


@dataclass(frozen=True)
class Body:
    """A host in anatomy, and whose it is."""

    subject: str
    name: str
    host: Host


def water_host(wanted: WantedObjects, inserts_hu: np.ndarray | float = 0.0) -> SimulatedHost:
    """A cylinder of water. ``inserts_hu`` is on the painted grid."""
    fine_mm = WATER_PIXEL_MM * GRID / PAINTED
    plane = 1000 * disc(PAINTED, fine_mm, WATER_RADIUS_MM) - 1000 + inserts_hu
    target = Scan(np.stack([plane] * SLICES), (THICKNESS_MM, fine_mm, fine_mm))
    return SimulatedHost(target, Scanner(**wanted.scanner), (GRID, GRID), wanted.device)


def bodies(wanted: WantedObjects) -> Iterator[Body]:
    """Abdomen phantoms without end, or else the real slices, taking the subjects in turn."""
    scanner = Scanner(**wanted.scanner)
    if wanted.real:
        waiting = deque(_real_bodies(slices, wanted, scanner) for slices in wanted.real)
        while waiting:
            subject = waiting.popleft()
            if body := next(subject, None):
                yield body
                waiting.append(subject)
        return
    for number in itertools.count(1):
        seed = derive_seed(wanted.seed, PHYSICS_STUDY, number)
        phantom = make_phantom(
            "abdomen",
            seed,
            size=PAINTED,
            slices=SLICES,
            thickness_mm=THICKNESS_MM,
            scale=wanted.body_scale,
            lesions=False,
        )
        name = f"abdomen-{number}"
        yield Body(name, name, SimulatedHost(phantom.scan, scanner, (GRID, GRID), wanted.device))


def _real_bodies(slices: RealSlices, wanted: WantedObjects, scanner: Scanner) -> Iterator[Body]:
    for target in real_targets(slices.volumes, slices.runs, doses=(), arm=None):
        with errors_naming(target.place):
            host: Host
            if wanted.simulate:
                host = SimulatedHost(target.scan, scanner, None, wanted.device)
            else:
                host = LoweredHost(target.scan, scanner)
        yield Body(slices.subject, f"{slices.subject} slice {target.first_slice + target.scored[0]}", host)
