"""Finding the axis of rotation. In the source's plane, each line is measured twice, from its two ends."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.ndimage
import scipy.optimize

from ctsim.geometry import ConeBeam
from ctsim.operators.redundancy import orbit_of

CENTRAL_ROWS = 5  # that are averaged
SMOOTHING_COLUMNS = 1.5  # without which interpolation would average noise away at half columns, and favour those
MAX_OFFSET_SHARE = 0.46  # of the detector's width
COARSE_STEPS = 100
COARSE_VIEWS = 90
FINE_VIEWS = 720
MIN_PAIRS = 200
MAX_MISMATCH = 0.25  # above which no centre fits


@dataclass(frozen=True)
class Fit:
    """A detector's column offset, and how badly opposite rays then agree: 0 if exactly, and 1 if unrelated."""

    offset_mm: float
    mismatch: float


def central_rows(geometry: ConeBeam) -> slice:
    """The rows nearest to the source's plane."""
    nearest = np.sort(np.argsort(np.abs(geometry.rows_mm), kind="stable")[:CENTRAL_ROWS])
    return slice(int(nearest[0]), int(nearest[-1]) + 1)


def reversed_turn(geometry: ConeBeam) -> ConeBeam:
    """The same beam turning the other way."""
    return replace(geometry.with_views(slice(None)), angles_deg=tuple(-np.rad2deg(geometry.angles_rad)))


class OppositeRays:
    """Compares the rays of a ``(views, columns)`` sinogram with those that run the other way along the same lines."""

    def __init__(self, sinogram: np.ndarray, geometry: ConeBeam) -> None:
        self._geometry = geometry
        self._orbit = orbit_of(geometry)
        self._turned, views = np.unique(self._orbit.turned_rad, return_index=True)
        self._values = scipy.ndimage.gaussian_filter1d(sinogram[views], SMOOTHING_COLUMNS, mode="nearest")
        if self._orbit.is_whole:  # so that angles can be interpolated all the way round
            self._turned = np.append(self._turned, self._turned[0] + 2 * np.pi)
            self._values = np.vstack([self._values, self._values[:1]])

    def mismatch(self, offset_mm: float, views: int = FINE_VIEWS) -> float:
        """The mean squared difference between opposite rays, over twice their variance."""
        beam = self._geometry
        columns = beam.detector_shape[1]
        column_mm = beam.detector_pixel_mm[1]
        axis = (columns - 1) / 2 - offset_mm / column_mm
        reach = math.floor(min(axis, columns - 1 - axis))
        across = np.arange(-reach, reach + 1)
        own = np.arange(0, len(self._turned), max(1, len(self._turned) // views))
        fan = np.arctan(across * column_mm / beam.source_detector_mm)
        first = self._turned[0]
        opposite_rad = (self._turned[own, None] + np.pi - 2 * fan - first) % (2 * np.pi) + first
        view, place = np.nonzero(opposite_rad <= self._turned[-1])
        if len(view) < MIN_PAIRS:
            return 1.0
        opposite = np.interp(opposite_rad[view, place], self._turned, np.arange(len(self._turned)))
        there = scipy.ndimage.map_coordinates(self._values, [own[view], axis + across[place]], order=1, mode="nearest")
        back = scipy.ndimage.map_coordinates(self._values, [opposite, axis - across[place]], order=1, mode="nearest")
        spread = float(np.var([there, back], dtype=float))
        return float(np.mean((there - back) ** 2, dtype=float)) / (2 * spread) if spread > 0 else 1.0

    def best(self) -> Fit:
        """The offset at which they agree best."""
        limit_mm = MAX_OFFSET_SHARE * self._geometry.detector_shape[1] * self._geometry.detector_pixel_mm[1]
        offsets_mm, step_mm = np.linspace(-limit_mm, limit_mm, COARSE_STEPS + 1, retstep=True)
        rough_mm = min(offsets_mm, key=lambda offset_mm: self.mismatch(offset_mm, COARSE_VIEWS))
        bounds = (rough_mm - step_mm, rough_mm + step_mm)
        tolerance_mm = 0.005 * self._geometry.detector_pixel_mm[1]
        found = scipy.optimize.minimize_scalar(self.mismatch, bounds=bounds, options={"xatol": tolerance_mm})
        return Fit(float(found.x), float(found.fun))
