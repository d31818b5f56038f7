"""Objects wider than the detector: noticing them, and guessing the missing ends of each row."""

import math

import numpy as np

from ctsim.geometry import ConeBeam
from ctsim.operators.redundancy import orbit_of

EDGE_COLUMNS = 3
MIN_EDGE_INTEGRAL = 0.1  # that of 5 mm of water
MIN_EDGE_SHARE = 0.05  # of the largest line integral
LOOKED_AT_VIEWS = 72
LOOKED_AT_BANDS = 8  # of rows, each averaged
HALF_FAN_SHARE = 0.05  # of the detector's width, from which an offset is taken as meant to cut the object
FITTED_SHARE = 0.02  # of a row, from which the slope at its end is taken
MIN_FITTED_COLUMNS = 4
WATER_PER_MM = 0.0192  # the least that the cylinder is taken to have: a lighter one would reach too far
ADDED_SHARE = 0.75  # of the centred detector's width, at each end
MIN_COMPLETE_VIEWS = 4
MAX_DENSER = 20.0  # than the object, that the cylinder may be made to match the complete views
FADED_SHARE = 0.25  # of those columns, over which whatever is left falls to zero


def open_ends(geometry: ConeBeam) -> tuple[bool, bool]:
    """Whether the object should end before the first column, and the last. A half-fan's short side cuts it."""
    offset_share = geometry.detector_offset_mm[1] / geometry.detector_pixel_mm[1] / geometry.detector_shape[1]
    if abs(offset_share) < HALF_FAN_SHARE or not orbit_of(geometry).is_whole:
        return True, True
    return offset_share < 0, offset_share > 0


def some_views(views: int) -> slice:
    """Enough views, spread over the scan, to judge it by."""
    return slice(0, views, max(1, views // LOOKED_AT_VIEWS))


def truncated_share(sinogram: np.ndarray, geometry: ConeBeam) -> float:
    """The share of the given views in which the object reaches past the detector's side."""
    if sinogram.shape[-1] < 4 * EDGE_COLUMNS:
        return 0.0
    bands = np.array_split(sinogram, min(LOOKED_AT_BANDS, len(sinogram)))
    profiles = np.stack([band.mean(axis=0) for band in bands])
    ends = [profiles[..., :EDGE_COLUMNS], profiles[..., -EDGE_COLUMNS:]]
    levels = [end.min(axis=-1) for end, is_open in zip(ends, open_ends(geometry), strict=True) if is_open]
    threshold = max(MIN_EDGE_INTEGRAL, MIN_EDGE_SHARE * float(np.abs(profiles).max()))
    return float((np.max(levels, axis=(0, 1)) > threshold).mean())


class Extension:
    """Continues each row as the shadow of a uniform cylinder that has the row's value and slope at its end.

    Hsieh and others, "A novel reconstruction algorithm to extend the CT scan field-of-view", Medical Physics, 2004.
    Their cylinder is water. Here it is as dense as the object, if that is denser. And if some views hold the whole
    object, it is made so that the others hold as much.

    Attributes:
        geometry: The beam with the added columns.
        measured: Where the real columns lie among those.
    """

    def __init__(self, sample: np.ndarray, geometry: ConeBeam) -> None:
        """``sample`` is some of the scan's views."""
        columns = geometry.detector_shape[1]
        centred_columns = columns + 2 * abs(geometry.detector_offset_mm[1]) / geometry.detector_pixel_mm[1]
        before, after = (math.ceil(ADDED_SHARE * centred_columns) * is_open for is_open in open_ends(geometry))
        self.geometry = geometry.widened(before, after)
        self.measured = slice(before, before + columns)
        fan = np.arctan(self.geometry.columns_mm / geometry.source_detector_mm)
        self._distances_mm = geometry.source_origin_mm * np.sin(fan)  # of each ray from the axis
        darkest = sample[[sample.sum(axis=(1, 2), dtype=float).argmax()]]
        self._attenuation = _usual_attenuation(darkest, self._distances_mm[self.measured], geometry.field_radius_mm)
        is_complete = darkest[0][:, [0, -1]].max(axis=1) < MIN_EDGE_INTEGRAL
        if before and after and MIN_COMPLETE_VIEWS <= is_complete.sum() < len(is_complete):
            self._match_masses(darkest, is_complete, 1 / np.cos(fan))

    def _match_masses(self, row: np.ndarray, is_complete: np.ndarray, weights: np.ndarray) -> None:
        """Under these weights of the columns, a view's sum hardly depends on its angle."""
        import scipy.optimize  # which is slow to load

        def mismatch(log_attenuation: float) -> float:
            self._attenuation = math.exp(log_attenuation)
            masses = self(row)[0] @ weights
            return abs(masses[~is_complete].mean() - masses[is_complete].mean())

        bounds = np.log([self._attenuation / 2, self._attenuation * MAX_DENSER])
        self._attenuation = math.exp(scipy.optimize.minimize_scalar(mismatch, bounds=bounds).x)

    def __call__(self, sinogram: np.ndarray) -> np.ndarray:
        """Any views of the scan, with their rows extended."""
        wide = np.empty((*sinogram.shape[:2], len(self._distances_mm)), np.float32)
        wide[..., self.measured] = sinogram
        self._continue(wide, self._distances_mm, self.measured.stop)
        self._continue(wide[..., ::-1], -self._distances_mm[::-1], wide.shape[-1] - self.measured.start)
        return wide

    def _continue(self, wide: np.ndarray, distances_mm: np.ndarray, end: int) -> None:
        """Fill the columns from ``end`` on. A cylinder's line integral p has p² + (2μt)² linear in the distance t."""
        added = wide.shape[-1] - end
        if not added:
            return
        columns = self.measured.stop - self.measured.start
        fitted = slice(end - max(MIN_FITTED_COLUMNS, round(FITTED_SHARE * columns)), end)
        beyond_mm = distances_mm - distances_mm[end - 1]
        bend = ((2 * self._attenuation * beyond_mm) ** 2).astype(np.float32)
        basis = np.stack([np.ones_like(beyond_mm), beyond_mm]).astype(np.float32)
        line = (np.maximum(wide[..., fitted], 0) ** 2 + bend[fitted]) @ np.linalg.pinv(basis[:, fitted])
        np.minimum(line[..., 1], 0, out=line[..., 1])  # a rise comes from what lies inside, such as a rib
        squares = line @ basis[:, end:] - bend[end:]
        fading = np.sin(np.pi / 2 * np.clip(np.arange(added)[::-1] / (FADED_SHARE * added), 0, 1))
        wide[..., end:] = np.sqrt(np.maximum(squares, 0, out=squares), out=squares) * fading.astype(np.float32)


def _usual_attenuation(row: np.ndarray, distances_mm: np.ndarray, field_radius_mm: float) -> float:
    """That of the cylinder whose shadow is most like the object's mean shadow in a row."""
    shadow = row[0].mean(axis=0, dtype=float)
    curvature = np.polyfit(distances_mm, shadow**2, 2)[0]
    filling_the_field = shadow.max() / (2 * field_radius_mm)
    return max(min(math.sqrt(max(-curvature, 0)) / 2, float(filling_the_field)), WATER_PER_MM)
