"""Scanning a scan again: project, add noise, reconstruct."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctsim.errors import check_dose
from ctsim.progress import progress_bar
from ctsim.projections import Projections, acquire, reconstruct_together
from ctsim.scan import Scan
from ctsim.scanner import Scanner, slabs
from ctsim.threads import spans

PLANAR_FRAMES = 16


@dataclass(frozen=True, eq=False)
class Pair:
    """A low-dose scan, and the noise-free pass through the same projector and kernel."""

    reference: Scan
    low_dose: Scan


@dataclass(frozen=True, eq=False)
class Rotation:
    """Noise-free projections of ``scan.frames[frames, slices]``."""

    frames: slice
    slices: slice
    clean: Projections

    def at_dose(self, dose: float, seed: Any) -> Projections:
        """A noisy measurement, independent between seeds, doses, frames and slabs."""
        if self.clean.planar:
            return self.clean.at_dose(dose, seed, first_row=self.frames.start)
        return self.clean.at_dose(dose, seed, self.frames.start, self.slices.start)

    def scan_into(self, results: Sequence[np.ndarray], doses: Sequence[float], seed: Any) -> list[Projections]:
        """Fill its part of the reference and of each dose's images, and return the noisy measurements."""
        noisy = [self.at_dose(dose, seed) for dose in doses]
        for result, hu in zip(results, reconstruct_together([self.clean, *noisy]), strict=True):
            part = result[self.frames, self.slices]
            part[:] = hu.reshape(part.shape)
        return noisy


def rotations(
    scan: Scan,
    scanner: Scanner,
    *,
    grid: tuple[int, int] | None = None,
    device: str | None = None,
    progress: bool = False,
    resident: bool = False,
) -> Iterator[Rotation]:
    """Scan a volume slab by slab, a series frame by frame, and a lone slice in the central plane."""
    frames, slices = scan.frames.shape[:2]
    if slices == 1:
        parts = [(some, slice(0, 1)) for some in spans(frames, PLANAR_FRAMES)]
    else:
        parts = [(one, slab) for one in spans(frames, 1) for slab in slabs(slices, scan.spacing_mm[0])]
    for some, slab in progress_bar(parts, what="scanning", unit="rotation", show=progress):
        images, covered = (scan.frames[some, 0], None) if slices == 1 else (scan.frames[some.start], slab)
        clean = acquire(images, scan.spacing_mm, scanner, covered, grid=grid, device=device, resident=resident)
        if scan.origin and scan.origin.thickness_mm:
            # Overlapping or spaced slices collect photons by their thickness, not by their distance.
            share = scan.origin.thickness_mm / scan.spacing_mm[0]
            counts, variance = clean.incident_counts * np.float32(share), clean.electronic_variance * share
            clean = replace(clean, incident_counts=counts, electronic_variance=variance)
        yield Rotation(some, slab, clean)


def simulate_doses(
    scan: Scan,
    doses: Sequence[float],
    seed: Any = 0,
    *,
    scanner: Scanner | None = None,
    grid: tuple[int, int] | None = None,
    device: str | None = None,
    progress: bool = False,
    on_projections: Callable[[Projections], None] | None = None,
) -> tuple[Scan, list[Scan]]:
    """The reference and one scan per dose, from a single projection. Each equals what :func:`simulate` gives."""
    doses = [check_dose(dose) for dose in doses]
    plane = grid or scan.hu.shape[-2:]
    results = [np.empty((*scan.frames.shape[:2], *plane), np.float32) for _ in range(len(doses) + 1)]
    for rotation in rotations(scan, scanner or Scanner(), grid=grid, device=device, progress=progress, resident=True):
        noisy = rotation.scan_into(results, doses, seed)
        for projections in noisy if on_projections else []:
            on_projections(projections.on_host())  # type: ignore[misc]
    shape = (*scan.hu.shape[:-2], *plane)
    origin = None if grid else scan.origin
    reference, *low = (Scan(hu.reshape(shape), rotation.clean.spacing_mm, scan.times_s, origin) for hu in results)
    return reference, low


def simulate(
    scan: Scan,
    dose: float,
    seed: int = 0,
    *,
    scanner: Scanner | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Pair:
    """Treat ``scan`` as an object and scan it at ``dose`` times the scanner's full dose.

    Noise already in ``scan`` stays in both images. To lower a real scan's own dose, use :func:`ctsim.reduce_dose`.

    >>> pair = simulate(Scan(np.zeros((32, 32)), (3, 1, 1)), dose=0.1)
    >>> pair.low_dose.hu.shape
    (1, 32, 32)
    """
    reference, (low,) = simulate_doses(scan, [dose], seed, scanner=scanner, device=device, progress=progress)
    return Pair(reference, low)
