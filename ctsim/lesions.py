"""Putting a spherical lesion into a scan."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from ctsim.geometry import centres
from ctsim.measure.spectra import radial_frequency
from ctsim.reduction.estimate import NoiseModel, estimate_noise
from ctsim.scan import Scan
from ctsim.scanner import Scanner
from ctsim.support.cli import log
from ctsim.support.errors import InputError

SUBPIXELS = 6  # along each side of a pixel
MAX_DIAMETER_MM = 200.0
MAX_CONTRAST_HU = 5000.0
PASSBAND_PER_MM = (0.04, 0.12)  # which any kernel passes nearly whole
MARGIN_MM = 12.0  # around a lesion, within which its blur ends
NEAR_SLICES = 8  # on each side, from which the blur is read


@dataclass(frozen=True)
class Sphere:
    """A lesion's size, and what it adds to the tissue's HU."""

    diameter_mm: float
    contrast_hu: float

    def __post_init__(self) -> None:
        if not 0 < self.diameter_mm <= MAX_DIAMETER_MM:
            raise InputError(
                f"a lesion's diameter must be over 0 and at most {MAX_DIAMETER_MM:g} mm, not {self.diameter_mm}"
            )
        if not 0 < abs(self.contrast_hu) <= MAX_CONTRAST_HU:
            raise InputError(
                f"a lesion's contrast must be within ±{MAX_CONTRAST_HU:g} HU and not 0, not {self.contrast_hu}"
            )

    def shares(self, z_mm: np.ndarray, y_mm: np.ndarray, x_mm: np.ndarray, voxel_mm: Sequence[float]) -> np.ndarray:
        """The share of each voxel that it fills. The voxels' middles are given from its centre, along each axis."""
        within = centres(SUBPIXELS, 1 / SUBPIXELS)
        fine_y = (y_mm[:, None] + within * voxel_mm[1])[:, :, None, None]
        fine_x = x_mm[:, None] + within * voxel_mm[2]
        half_chord = np.sqrt(np.maximum((self.diameter_mm / 2) ** 2 - fine_y**2 - fine_x**2, 0))
        half = voxel_mm[0] / 2
        lengths = (
            np.clip(z + half, -half_chord, half_chord) - np.clip(z - half, -half_chord, half_chord) for z in z_mm
        )
        return np.array([length.mean(axis=(1, 3)) / voxel_mm[0] for length in lengths], np.float32)


@dataclass(frozen=True, eq=False)
class Insertion:
    """What :func:`insert_lesion` returns.

    Attributes:
        scan: The scan with the lesion.
        mask: ``(z, y, x)``: the voxels that the sphere fills at least half as much as the fullest.
    """

    scan: Scan
    mask: np.ndarray


def paint_spheres(
    shape: Sequence[int],
    spacing_mm: Sequence[float],
    thickness_mm: float,
    placed: Iterable[tuple[Sphere, tuple[float, float]]],
) -> np.ndarray:
    """The HU that spheres add to a ``(z, y, x)`` volume. Each is in the middle slice, ``(y, x)`` mm from the axis."""
    z_mm, y_mm, x_mm = map(centres, shape, spacing_mm)
    added = np.zeros(shape, np.float32)
    for sphere, (centre_y, centre_x) in placed:
        reach_mm = sphere.diameter_mm / 2 + max(spacing_mm[1:])
        rows = _within(y_mm - centre_y, reach_mm)
        columns = _within(x_mm - centre_x, reach_mm)
        shares = sphere.shares(z_mm, y_mm[rows] - centre_y, x_mm[columns] - centre_x, (thickness_mm, *spacing_mm[1:]))
        added[:, rows, columns] += sphere.contrast_hu * shares
    return added


def _within(offsets_mm: np.ndarray, reach_mm: float) -> slice:
    return slice(*np.searchsorted(offsets_mm, (-reach_mm, reach_mm)))


def with_blur_of(noise: NoiseModel, images: np.ndarray, spacing_mm: Sequence[float]) -> np.ndarray:
    """Images through the kernel that shaped this noise, whose power is a ramp times that kernel's square."""
    passband = np.linspace(*PASSBAND_PER_MM, 5)
    slope = np.mean(np.interp(passband, noise.frequency_per_mm, noise.relative_power) / passband)
    frequency = np.maximum(radial_frequency(images.shape, tuple(spacing_mm)), passband[0])
    transfer = np.sqrt(np.interp(frequency, noise.frequency_per_mm, noise.relative_power) / (slope * frequency))
    transfer[frequency <= passband[0]] = 1
    return _filtered(images, transfer)


def _filtered(images: np.ndarray, transfer: np.ndarray) -> np.ndarray:
    return scipy.fft.ifft2(scipy.fft.fft2(images) * transfer).real.astype(np.float32)


def insert_lesion(scan: Scan, at: Sequence[float], diameter_mm: float, contrast_hu: float) -> Insertion:
    """Add a sphere to a scan, averaged over each slice's thickness and blurred by the scan's own kernel.

    The kernel is read from the noise. A scan without noise gets that of the default :class:`ctsim.Scanner`.

    Args:
        scan: A slice, a volume, or a series, all of whose frames get the lesion.
        at: Its centre, as ``(z, y, x)`` indices of ``scan.hu``. They need not be whole.
        diameter_mm: Its size.
        contrast_hu: What it adds to the tissue; negative for a dark lesion.

    Returns:
        The new scan and the lesion's mask.

    Raises:
        InputError: If the centre lies outside the scan, or the size or contrast is out of range.

    >>> scan = Scan(np.random.default_rng(0).normal(40, 10, (5, 96, 96)), (2, 1, 1))
    >>> added = insert_lesion(scan, (2, 48, 48), diameter_mm=6, contrast_hu=-20).scan.hu - scan.hu
    >>> round(float(added.sum() * 2 / -20))  # the sphere's volume in mm³
    113
    """
    sphere = Sphere(diameter_mm, contrast_hu)
    shape = scan.frames.shape[1:]
    if len(at) != 3 or not all(0 <= index <= size - 1 for index, size in zip(at, shape, strict=True)):
        raise InputError(
            f"the place {tuple(at)} is outside the scan, whose (z, y, x) indices start at 0 and number {shape}"
        )
    z_mm, thicknesses_mm = _slice_places(scan)
    z_mm = z_mm - np.interp(at[0], np.arange(len(z_mm)), z_mm)
    y_mm, x_mm = ((np.arange(shape[axis]) - at[axis]) * scan.spacing_mm[axis] for axis in (1, 2))
    rows, columns = (_within(offsets_mm, diameter_mm / 2 + MARGIN_MM) for offsets_mm in (y_mm, x_mm))
    slices = np.flatnonzero(np.abs(z_mm) < (diameter_mm + thicknesses_mm) / 2)
    shares = np.zeros((len(slices), len(y_mm[rows]), len(x_mm[columns])), np.float32)
    for plane, z in zip(shares, slices, strict=True):
        plane[:] = sphere.shares(z_mm[[z]], y_mm[rows], x_mm[columns], (thicknesses_mm[z], *scan.spacing_mm[1:]))[0]
    if not shares.any():
        raise InputError(f"a lesion of {diameter_mm:g} mm at {tuple(at)} falls between the scan's samples")

    frames = scan.frames.copy()
    frames[:, slices, rows, columns] += contrast_hu * _blurred(shares, scan, round(at[0]))
    mask = np.zeros(shape, bool)
    mask[slices, rows, columns] = shares >= shares.max() / 2
    return Insertion(scan.with_hu(frames), mask)


def _slice_places(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
    """Each slice's position and thickness in mm."""
    if scan.origin and scan.origin.places:
        places = scan.origin.places
        return places.corners_mm @ places.normal, places.thicknesses_mm
    count = scan.frames.shape[1]
    return np.arange(count) * scan.spacing_mm[0], np.full(count, scan.thickness_mm)


def _blurred(images: np.ndarray, scan: Scan, z: int) -> np.ndarray:
    """By the kernel that the slices near ``z`` show."""
    near = Scan(scan.frames[0, max(z - NEAR_SLICES, 0) : z + NEAR_SLICES + 1], scan.spacing_mm)
    try:
        return with_blur_of(estimate_noise(near), images, scan.spacing_mm)
    except InputError:
        log.warning(
            "warning: the scan shows no noise to read its kernel from, so the lesion gets the default kernel's blur"
        )
    frequency = radial_frequency(images.shape, scan.spacing_mm)
    return _filtered(images, Scanner().reconstruction_kernel().gain(frequency, math.inf))
