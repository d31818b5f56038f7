"""Scanning a scan again: project, add noise, reconstruct."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctsim.projections import Projections, acquire, reconstruct_together
from ctsim.scan import EvenRun, Scan
from ctsim.scanner import Scanner, slabs
from ctsim.support.cli import log
from ctsim.support.errors import InputError, check_dose
from ctsim.support.progress import progress_bar
from ctsim.support.threads import chunks

PLANAR_FRAMES = 16  # frames of a lone slice that are projected together
NOTABLE_STARVED_SHARE = 0.001  # of the rays, above which the user is warned


@dataclass(frozen=True, eq=False)
class Pair:
    """What :func:`simulate` returns.

    Attributes:
        reference: The noise-free pass through the same projector and kernel.
        low_dose: The noisy scan.

    >>> pair = simulate(Scan(np.zeros((32, 32)), (3, 1, 1)), dose=0.1)
    >>> noise = pair.low_dose.hu - pair.reference.hu
    >>> bool(noise.std() > 0)
    True
    """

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
            names = [seed, self.slices.start] if self.slices.start else [seed]
            return self.clean.at_dose(dose, *names, first_row=self.frames.start)
        return self.clean.at_dose(dose, seed, self.frames.start, self.slices.start)

    def scan_into(self, results: Sequence[np.ndarray], doses: Sequence[float], seed: Any) -> list[Projections]:
        """Fill its part of the reference and of each dose's images, and return the noisy measurements."""
        noisy = [self.at_dose(dose, seed) for dose in doses]
        for result, hu in zip(results, reconstruct_together([self.clean, *noisy]), strict=True):
            target = result[self.frames, self.slices]
            target[:] = hu.reshape(target.shape)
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
    if scan.origin and scan.origin.lacks_thickness:
        raise InputError(f"{scan.origin.path}: has no SliceThickness, which sets how many photons a slice gets")
    for run, frames, slab in progress_bar(_plan_rotations(scan), what="scanning", unit="rotation", show=progress):
        first = run.slices.start
        if slab is None:
            images = scan.frames[frames, first]
            covered = run.slices
        else:
            images = scan.frames[frames.start, run.slices]
            covered = slice(first + slab.start, first + slab.stop)
        spacing = (run.step_mm, *scan.spacing_mm[1:])
        clean = acquire(images, spacing, scanner, slab, grid=grid, device=device, resident=resident)
        # Overlapping or spaced slices collect photons by their thickness, not by their distance.
        share = run.thickness_mm / run.step_mm
        clean = replace(
            clean,
            incident_counts=clean.incident_counts * np.float32(share),
            electronic_variance=clean.electronic_variance * share,
        )
        yield Rotation(frames, covered, clean)


def _plan_rotations(scan: Scan) -> list[tuple[EvenRun, slice, slice | None]]:
    """For each rotation: its run of slices, its frames, and its slab within the run, or None for a lone slice."""
    plan: list[tuple[EvenRun, slice, slice | None]] = []
    for run in scan.even_runs():
        slices = run.slices.stop - run.slices.start
        if slices == 1:
            for frames in chunks(len(scan.frames), PLANAR_FRAMES):
                plan.append((run, frames, None))
        else:
            for frame in chunks(len(scan.frames), 1):
                for slab in slabs(slices, run.step_mm):
                    plan.append((run, frame, slab))
    return plan


def simulate_doses(
    scan: Scan,
    doses: Sequence[float],
    seed: Any = 0,
    *,
    scanner: Scanner | None = None,
    grid: tuple[int, int] | None = None,
    device: str | None = None,
    progress: bool = False,
    on_projections: Callable[[Rotation, Projections], None] | None = None,
) -> tuple[Scan, list[Scan]]:
    """Scan an object at several doses, projecting it only once. Each scan equals what :func:`simulate` gives.

    Args:
        scan: The object.
        doses: Fractions of the scanner's full dose.
        seed: Any JSON value, from which the noise derives.
        scanner: By default, ``Scanner()``.
        grid: The ``(y, x)`` size of the results, if the object is sampled more finely than that.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.
        progress: Show a progress bar.
        on_projections: Called with each rotation and a noisy measurement of it.

    Returns:
        The noise-free reference, and a scan for each dose.
    """
    doses = [check_dose(dose) for dose in doses]
    plane = grid or scan.hu.shape[-2:]
    results = [np.empty((*scan.frames.shape[:2], *plane), np.float32) for _ in range(len(doses) + 1)]
    starved = np.zeros(len(doses))
    rays = 0
    for rotation in rotations(scan, scanner or Scanner(), grid=grid, device=device, progress=progress, resident=True):
        noisy = rotation.scan_into(results, doses, seed)
        starved += [projections.starved_rays() for projections in noisy]
        rays += math.prod(rotation.clean.sinogram.shape)
        if on_projections:
            for projections in noisy:
                on_projections(rotation, projections.on_host())
    _warn_of_starved_rays(doses, starved / rays)

    shape = (*scan.hu.shape[:-2], *plane)
    origin = None if grid else scan.origin
    spacing = (scan.spacing_mm[0], *rotation.clean.spacing_mm[1:])
    scans = [Scan(hu.reshape(shape), spacing, scan.times_s, origin, scan.slice_delays_s) for hu in results]
    return scans[0], scans[1:]


def _warn_of_starved_rays(doses: Sequence[float], shares: np.ndarray) -> None:
    for dose, share in zip(doses, shares, strict=True):
        if share > NOTABLE_STARVED_SHARE:
            log.warning(
                f"warning: at {dose * 100:g}% dose, {share:.1%} of the rays are starved of photons and read the floor "
                "of one count. That makes streaks, and lowers the HU of what they cross"
            )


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

    Args:
        scan: The object.
        dose: A fraction of the scanner's full dose, in (0, 1].
        seed: The same seed gives the same noise.
        scanner: By default, ``Scanner()``.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.
        progress: Show a progress bar.

    Returns:
        The low-dose scan and its noise-free reference, on the grid of ``scan``.

    Raises:
        InputError: If the dose is out of range, a lone slice has no thickness, or the work would not fit in memory.

    >>> pair = simulate(Scan(np.zeros((32, 32)), (3, 1, 1)), dose=0.1)
    >>> pair.low_dose.hu.shape
    (1, 32, 32)
    """
    reference, (low,) = simulate_doses(scan, [dose], seed, scanner=scanner, device=device, progress=progress)
    return Pair(reference, low)
