"""A CT volume or series in Hounsfield units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ctsim.errors import InputError

PADDING_HU = -1024.0
MOST_VOXELS = 1 << 32
Spacing = tuple[float, float, float]


def check_spacing(spacing_mm: Sequence[float]) -> Spacing:
    """Return three positive lengths ``(z, y, x)``."""
    values = np.asarray(spacing_mm, float)
    if values.shape != (3,) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"spacing_mm must be three positive lengths (z, y, x), not {spacing_mm}")
    return float(values[0]), float(values[1]), float(values[2])


def check_size(shape: Sequence[int]) -> None:
    """Refuse a header that claims more than any real scan holds, before memory is set aside for it."""
    if not 0 < math.prod(map(int, shape)) <= MOST_VOXELS or max(shape) > 1 << 15:
        raise InputError(
            f"claims an absurd size, {' x '.join(map(str, shape))}; the limit is 2^32 voxels, 32768 a side"
        )


def check_finite(values: np.ndarray, what: str) -> None:
    """Refuse NaN and infinity."""
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        bad = np.argwhere(~np.isfinite(values))
        raise InputError(f"{what} holds {len(bad)} NaN or infinite value(s), the first at {tuple(bad[0].tolist())}")


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a scan came from, so that what is derived from it can be written in the same space."""

    path: Path
    affine: np.ndarray  # (x, y, z) indices of `hu` to RAS millimetres
    stored_axes: np.ndarray  # the turn from the file's axes to these, as a nibabel orientation
    nifti_header: Any = None
    dicom_frames: tuple[tuple[Path, int], ...] = ()  # the file and frame number of each stored image
    thickness_mm: float | None = None
    irregular: str | None = None  # why the slices do not form a regular grid, if they do not


@dataclass(frozen=True, eq=False, init=False)
class Scan:
    """Float32 HU shaped ``(z, y, x)``, or ``(t, z, y, x)`` with ``times_s``. A 2-D array becomes one slice.

    >>> Scan(np.zeros((4, 6)), spacing_mm=(3, 0.7, 0.7)).hu.shape
    (1, 4, 6)
    """

    hu: np.ndarray = field(repr=False)
    spacing_mm: Spacing
    times_s: np.ndarray | None = field(repr=False)
    origin: Origin | None = field(repr=False)

    def __init__(
        self,
        hu: np.ndarray,
        spacing_mm: Sequence[float],
        times_s: Sequence[float] | np.ndarray | None = None,
        origin: Origin | None = None,
    ) -> None:
        pixels = np.asarray(hu, np.float32)
        if pixels.ndim == 2:
            pixels = pixels[None]
        if pixels.ndim not in (3, 4) or pixels.size == 0:
            raise InputError(f"a scan is shaped (z, y, x) or (t, z, y, x), not {pixels.shape}")
        check_finite(pixels, "the scan")
        times = None if times_s is None else np.asarray(times_s, float)
        if times is not None:
            if pixels.ndim != 4 or times.shape != pixels.shape[:1]:
                raise InputError(f"times_s has {times.size} entries, but the scan is shaped {pixels.shape}")
            if not (np.isfinite(times).all() and (np.diff(times) > 0).all()):
                raise InputError("times_s must increase from frame to frame")
        vars(self).update(hu=pixels, spacing_mm=check_spacing(spacing_mm), times_s=times, origin=origin)

    @property
    def frames(self) -> np.ndarray:
        """The pixels as ``(t, z, y, x)``, with one frame if this is not a series."""
        return self.hu if self.hu.ndim == 4 else self.hu[None]

    def with_hu(self, hu: np.ndarray) -> "Scan":
        """The same grid, times and origin with other pixels."""
        return replace(self, hu=np.reshape(hu, self.hu.shape))
