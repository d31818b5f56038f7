"""Circular cone-beam geometry, in ASTRA's convention."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ctsim.scan import Spacing
from ctsim.support.errors import InputError

Shape = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class ConeBeam:
    """A flat detector and a point source that circle the z axis.

    At angle θ the source is at ``source_origin_mm·(sin θ, −cos θ, 0)``, and columns run along ``(cos θ, sin θ, 0)``.

    Args:
        source_origin_mm: The distance from the source to the axis.
        source_detector_mm: The distance from the source to the detector.
        views: How many projections are taken, ``arc_deg / views`` apart. With ``angles_deg`` it may be left out.
        detector_shape: The number of ``(rows, columns)``.
        detector_pixel_mm: The ``(height, width)`` of a detector pixel.
        arc_deg: How far the source travels; a negative arc turns the other way. An arc under 360° is a short scan,
            to which FDK applies Parker's weights.
        start_deg: The angle of the first view.
        angles_deg: The angle of each view, in any order, in place of ``arc_deg`` and ``start_deg``.
        detector_offset_mm: Where the detector's centre lies along its ``(rows, columns)``, from the foot of the ray
            through the axis.

    Raises:
        InputError: If a length or count is not positive, the arc is 0 or beyond ±360°, or the angles are not
            one for each view.

    >>> ConeBeam(source_origin_mm=600, source_detector_mm=1000, views=360,
    ...          detector_shape=(48, 384), detector_pixel_mm=(2.0, 1.25)).sinogram_shape
    (48, 360, 384)
    """

    source_origin_mm: float
    source_detector_mm: float
    views: int = 0
    detector_shape: tuple[int, int]  # (rows, columns)
    detector_pixel_mm: tuple[float, float]  # (row, column)
    arc_deg: float = 360.0
    start_deg: float = 0.0
    angles_deg: tuple[float, ...] | None = field(default=None, repr=False)
    detector_offset_mm: tuple[float, float] = (0.0, 0.0)  # (row, column)

    def __post_init__(self) -> None:
        for name in ("detector_shape", "detector_pixel_mm", "detector_offset_mm"):  # so that beams can be compared
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if self.angles_deg is not None:
            self._take_angles(np.asarray(self.angles_deg, float))
        if len(self.detector_offset_mm) != 2 or not np.isfinite(self.detector_offset_mm).all():
            raise InputError(f"detector_offset_mm must be two lengths (row, column), not {self.detector_offset_mm}")
        if not 0 < self.source_origin_mm <= self.source_detector_mm < math.inf:
            raise InputError(
                f"source_origin_mm ({self.source_origin_mm}) must be positive and no more than "
                f"source_detector_mm ({self.source_detector_mm})"
            )
        counts = (self.views, *self.detector_shape)
        if not is_shape(counts):
            raise InputError(f"views and detector_shape (rows, columns) must be positive whole numbers, not {counts}")
        if len(self.detector_pixel_mm) != 2 or not all(0 < size < math.inf for size in self.detector_pixel_mm):
            raise InputError(f"detector_pixel_mm must be two positive lengths, not {self.detector_pixel_mm}")
        if not 0 < abs(self.arc_deg) <= 360:
            raise InputError(f"arc_deg must be within ±360 and not 0, not {self.arc_deg}")

    def _take_angles(self, angles_deg: np.ndarray) -> None:
        if angles_deg.ndim != 1 or not np.isfinite(angles_deg).all():
            raise InputError("angles_deg must be a list of finite numbers")
        if self.views not in (0, len(angles_deg)):
            raise InputError(f"there are {self.views} views, but {len(angles_deg)} angles in angles_deg")
        if (self.arc_deg, self.start_deg) != (360, 0):
            raise InputError("angles_deg takes the place of arc_deg and start_deg; give one or the other")
        object.__setattr__(self, "angles_deg", tuple(angles_deg.tolist()))
        object.__setattr__(self, "views", len(angles_deg))

    def with_views(self, views: slice | np.ndarray) -> "ConeBeam":
        """The beam of ``sinogram[:, views]``."""
        return replace(self, views=0, angles_deg=tuple(self._angles_deg()[views]), arc_deg=360.0, start_deg=0.0)

    def with_rows(self, rows: slice) -> "ConeBeam":
        """The beam of ``sinogram[rows]``, for neighbouring rows."""
        heights_mm = self.rows_mm[rows]
        shape = (len(heights_mm), self.detector_shape[1])
        offset_mm = (float(heights_mm[0] + heights_mm[-1]) / 2, self.detector_offset_mm[1])
        return replace(self, detector_shape=shape, detector_offset_mm=offset_mm)

    def central_row(self) -> "ConeBeam":
        """The fan in the source's plane."""
        columns = self.detector_shape[1]
        return replace(self, detector_shape=(1, columns), detector_offset_mm=(0.0, self.detector_offset_mm[1]))

    def widened(self, before: int, after: int) -> "ConeBeam":
        """The same beam with more columns at each end of the detector."""
        rows, columns = self.detector_shape
        row_offset, column_offset = self.detector_offset_mm
        column_offset += (after - before) / 2 * self.detector_pixel_mm[1]
        shape = (rows, before + columns + after)
        return replace(self, detector_shape=shape, detector_offset_mm=(row_offset, column_offset))

    def _angles_deg(self) -> np.ndarray:
        if self.angles_deg is not None:
            return np.array(self.angles_deg)
        return self.start_deg + self.arc_deg * np.arange(self.views) / self.views

    @property
    def sinogram_shape(self) -> Shape:
        """``(rows, views, columns)``."""
        return self.detector_shape[0], self.views, self.detector_shape[1]

    @property
    def angles_rad(self) -> np.ndarray:
        """The angle of each view."""
        return np.deg2rad(self._angles_deg())

    @property
    def magnification(self) -> float:
        """Size on the detector over size at the axis."""
        return self.source_detector_mm / self.source_origin_mm

    @property
    def rows_mm(self) -> np.ndarray:
        """The height of each row's centre on the detector."""
        return centres(self.detector_shape[0], self.detector_pixel_mm[0]) + self.detector_offset_mm[0]

    @property
    def columns_mm(self) -> np.ndarray:
        """The offset of each column's centre on the detector."""
        return centres(self.detector_shape[1], self.detector_pixel_mm[1]) + self.detector_offset_mm[1]

    @property
    def is_fan(self) -> bool:
        """Whether there is one row, in the source's plane."""
        return self.detector_shape[0] == 1 and self.detector_offset_mm[0] == 0

    @property
    def axis_row(self) -> float:
        """The row, counted from 0, that lies in the source's plane."""
        return (self.detector_shape[0] - 1) / 2 - self.detector_offset_mm[0] / self.detector_pixel_mm[0]

    @property
    def axis_column(self) -> float:
        """The column, counted from 0, on which the axis casts its shadow."""
        return (self.detector_shape[1] - 1) / 2 - self.detector_offset_mm[1] / self.detector_pixel_mm[1]

    @property
    def fan_deg(self) -> float:
        """The opening, in the central plane, of the part of the beam that is symmetric about the axis."""
        half_width = self.detector_shape[1] * self.detector_pixel_mm[1] / 2 - abs(self.detector_offset_mm[1])
        return 2 * math.degrees(math.atan(half_width / self.source_detector_mm))

    @property
    def field_radius_mm(self) -> float:
        """The radius of the cylinder that the wider side of the fan sweeps."""
        half_width = self.detector_shape[1] * self.detector_pixel_mm[1] / 2 + abs(self.detector_offset_mm[1])
        return self.source_origin_mm * math.sin(math.atan(half_width / self.source_detector_mm))

    def ray_lengths_mm(self, planar: bool = False) -> np.ndarray:
        """``(rows, 1, columns)``: from the source to each pixel. If ``planar``, one row in the source's plane."""
        heights_mm = np.zeros(1) if planar else self.rows_mm
        return np.sqrt(self.source_detector_mm**2 + heights_mm[:, None, None] ** 2 + self.columns_mm**2)

    def check_fits(self, shape: tuple[float, ...], spacing_mm: Spacing) -> None:
        """Refuse a volume that the source would run into."""
        radius = corner_radius_mm(shape, spacing_mm)
        if radius >= self.source_origin_mm:
            raise InputError(
                f"the volume's corners are {radius:.0f} mm from the axis, outside the source's orbit "
                f"(source_origin_mm={self.source_origin_mm:g})"
            )


def is_shape(counts: Sequence[object]) -> bool:
    """Whether these are three positive whole numbers."""
    return len(counts) == 3 and all(isinstance(count, int | np.integer) and count > 0 for count in counts)


def centres(count: int, size: float) -> np.ndarray:
    """Centres of ``count`` cells of one size, about zero."""
    return (np.arange(count) - (count - 1) / 2) * size


def corner_radius_mm(shape: tuple[float, ...], spacing_mm: Spacing) -> float:
    """How far from the axis a grid's interpolated values reach."""
    return math.hypot((shape[-2] + 1) * spacing_mm[1], (shape[-1] + 1) * spacing_mm[2]) / 2
