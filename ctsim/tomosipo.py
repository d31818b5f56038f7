"""Exchange of geometries with tomosipo, which is optional."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ctsim.geometry import ConeBeam, Shape
from ctsim.scan import Spacing, check_spacing
from ctsim.support.errors import InputError


def as_cone_beam(geometry: Any) -> ConeBeam:
    """Return a :class:`ConeBeam` as it is, or convert a circular ``tomosipo.cone``."""
    if isinstance(geometry, ConeBeam):
        return geometry
    if not hasattr(geometry, "src_orig_dist"):
        raise InputError(f"geometry must be a ConeBeam or a circular tomosipo cone, not {type(geometry).__name__}")
    angles = np.rad2deg(np.asarray(geometry.angles, float))
    step = (angles[-1] - angles[0]) / (len(angles) - 1) if len(angles) > 1 else 360.0
    arc = round(step * len(angles), 3)
    is_even = np.allclose(angles, angles[0] + step * np.arange(len(angles)), atol=1e-3)
    orbit: dict[str, Any] = {"angles_deg": angles}
    if is_even and 0 < abs(arc) <= 360:
        orbit = {"arc_deg": float(arc), "start_deg": float(angles[0])}
    rows, columns = geometry.det_shape
    height, width = geometry.det_size
    return ConeBeam(
        source_origin_mm=float(geometry.src_orig_dist),
        source_detector_mm=float(geometry.src_det_dist),
        views=len(angles),
        detector_shape=(rows, columns),
        detector_pixel_mm=(height / rows, width / columns),
        **orbit,
    )


def as_grid(volume: Any) -> tuple[Shape, Spacing] | None:
    """The shape and spacing of a centred ``tomosipo.volume``; None for anything that is not a tomosipo volume."""
    if not hasattr(volume, "voxel_size"):
        return None
    if not hasattr(volume, "extent") or not np.allclose(volume.pos, 0, atol=1e-6):
        raise InputError("the tomosipo volume must be axis-aligned and centred on the origin")
    nz, ny, nx = volume.shape
    return (nz, ny, nx), check_spacing(volume.voxel_size)


def to_tomosipo(geometry: ConeBeam, shape: Sequence[int], spacing_mm: Sequence[float]) -> tuple[Any, Any]:
    """Describe a beam and a grid to tomosipo.

    Args:
        geometry: The beam.
        shape: The grid's ``(z, y, x)`` size in voxels.
        spacing_mm: Its ``(z, y, x)`` voxel size.

    Returns:
        The ``(volume, cone)`` pair that ``tomosipo.operator`` takes.

    Raises:
        InputError: If tomosipo is not installed, or the detector is offset.
    """
    if any(geometry.detector_offset_mm):
        raise InputError("a circular tomosipo cone cannot hold detector_offset_mm")
    try:
        import tomosipo
    except ImportError:
        raise InputError("tomosipo is not installed; it comes from https://github.com/cicwi/tomosipo") from None
    volume = tomosipo.volume(shape=tuple(shape), size=tuple(np.multiply(shape, spacing_mm)))
    cone = tomosipo.cone(
        angles=geometry.angles_rad,
        shape=geometry.detector_shape,
        size=tuple(np.multiply(geometry.detector_shape, geometry.detector_pixel_mm)),
        src_orig_dist=geometry.source_origin_mm,
        src_det_dist=geometry.source_detector_mm,
    )
    return volume, cone
