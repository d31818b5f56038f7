"""Weights under which FDK counts each line through the object once, whatever the angles and the detector's offset."""

import math
from dataclasses import dataclass

import numpy as np

from ctsim.geometry import ConeBeam
from ctsim.support.errors import InputError

SAME_ANGLE_DECIMALS = 4  # of a degree
MAX_GAP_DEG = 10.0  # a circle is whole if no gap between views is wider than this,
MAX_GAP_STEPS = 3.0  # or than this many usual steps
MIN_TAPER_COLUMNS = 16  # over which the short side of an offset detector fades out


@dataclass(frozen=True)
class Orbit:
    """The part of the circle that the views cover."""

    arc_rad: float
    is_whole: bool
    turned_rad: np.ndarray  # how far each view lies along the arc, anticlockwise
    shares_rad: np.ndarray  # of the arc, that each view stands for


def orbit_of(geometry: ConeBeam) -> Orbit:
    """A view stands for half the gap on each side of it. Views at one angle share that."""
    if geometry.angles_deg is None:
        arc = math.radians(abs(geometry.arc_deg))
        step = arc / geometry.views
        turned = (np.arange(geometry.views) + 0.5) * step
        is_whole = abs(geometry.arc_deg) == 360
        return Orbit(arc, is_whole, turned if geometry.arc_deg > 0 else arc - turned, np.full(geometry.views, step))

    rounded = np.round(np.mod(geometry.angles_deg, 360), SAME_ANGLE_DECIMALS) % 360
    angles, which, repeats = np.unique(rounded, return_inverse=True, return_counts=True)
    gaps = np.diff(angles, append=angles[0] + 360)  # after each
    last = int(gaps.argmax())
    step = float(np.median(np.delete(gaps, last))) if len(gaps) > 1 else 0.0
    is_whole = bool(gaps[last] <= max(MAX_GAP_DEG, MAX_GAP_STEPS * step))
    if not is_whole:
        gaps[last] = step
    shares = (gaps + np.roll(gaps, 1)) / 2 / repeats
    turned = (angles - angles[(last + 1) % len(angles)]) % 360 + step / 2
    return Orbit(math.radians(gaps.sum()), is_whole, np.deg2rad(turned[which]), np.deg2rad(shares[which]))


def line_weights(geometry: ConeBeam) -> np.ndarray:
    """``(views, columns)``: each ray's share of the measurements of its line, times its view's share of the arc."""
    if geometry.fan_deg <= 0:
        raise InputError(
            f"FDK needs the axis on the detector, but detector_offset_mm ({geometry.detector_offset_mm[1]:g}) is half "
            "the detector's width or more"
        )
    orbit = orbit_of(geometry)
    weights = half_fan_weights(geometry) if orbit.is_whole else parker_weights(geometry)
    return weights * orbit.shares_rad[:, None]


def half_fan_weights(geometry: ConeBeam) -> np.ndarray:
    """For each column of a whole circle: a half where the opposite ray is measured too, and one where it is not.

    The two are joined smoothly, after Wang, "X-ray micro-CT with a displaced detector array", Medical Physics, 2002.
    """
    column_mm = geometry.detector_pixel_mm[1]
    offset_mm = geometry.detector_offset_mm[1]
    if offset_mm == 0:
        return np.full(geometry.detector_shape[1], 0.5)
    short_side_mm = geometry.detector_shape[1] * column_mm / 2 - abs(offset_mm)
    taper_mm = min(2 * short_side_mm, max(2 * abs(offset_mm), MIN_TAPER_COLUMNS * column_mm))
    towards_long_side = geometry.columns_mm * np.sign(offset_mm)

    def presence(places_mm: np.ndarray) -> np.ndarray:
        return np.sin(np.pi / 2 * np.clip((places_mm + short_side_mm) / taper_mm, 0, 1)) ** 2

    return presence(towards_long_side) / (presence(towards_long_side) + presence(-towards_long_side))


def parker_weights(geometry: ConeBeam) -> np.ndarray:
    """Weights ``(views, columns)`` under which each line of a short scan counts once, spread over the whole arc.

    Parker, "Optimal short scan convolution reconstruction for fanbeam CT", Medical Physics, 1982.
    """
    orbit = orbit_of(geometry)
    arc_deg = math.degrees(orbit.arc_rad)
    if arc_deg < 180 + geometry.fan_deg - 1e-6:
        hint = ". Angles are in degrees, not radians" if math.pi <= arc_deg < 6.4 else ""
        raise InputError(
            f"FDK needs an arc of 180° plus the fan, here {180 + geometry.fan_deg:.1f}°, not {arc_deg:g}°{hint}"
        )
    spare = (orbit.arc_rad - np.pi) / 2
    turned = orbit.turned_rad[:, None]
    widest = spare * (1 - 1e-9)  # the long side of an offset detector may reach further
    fan = np.clip(np.arctan(geometry.columns_mm / geometry.source_detector_mm), -widest, widest)
    rising = np.clip(turned / (2 * (spare + fan)), 0, 1)
    falling = np.clip((orbit.arc_rad - turned) / (2 * (spare - fan)), 0, 1)
    return (np.sin(np.pi / 2 * rising) * np.sin(np.pi / 2 * falling)) ** 2
