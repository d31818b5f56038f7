"""The whole of what a scan's rays cross, which a model of its projections must hold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ctsim.geometry import ConeBeam, Shape, centres
from ctsim.operators.filters import Kernel
from ctsim.operators.interface import fdk_operator
from ctsim.scan import Spacing

COARSE_SIDE = 64  # of the reconstruction that finds the object
OBJECT_SHARE = 0.05  # of its usual attenuation, above which a coarse voxel belongs to it


def fdk_of_whole(
    sinogram: np.ndarray,
    geometry: ConeBeam,
    grid: Shape,
    spacing_mm: Spacing,
    kernel: Kernel,
    planar: bool,
    device: str | None,
) -> np.ndarray:
    """FDK of a grid whose end slices only some views see. The other views lend them their end rows."""
    if not planar:
        height_mm = grid[0] * spacing_mm[0] / 2 * _greatest_magnification(geometry, grid, spacing_mm)
        row_mm = geometry.detector_pixel_mm[0]
        nearest_end_mm = min(-geometry.rows_mm[0], geometry.rows_mm[-1])
        added = max(0, math.ceil((height_mm - nearest_end_mm) / row_mm))
        sinogram = np.pad(sinogram, ((added, added), (0, 0), (0, 0)), "edge")
        geometry = replace(geometry, detector_shape=(len(sinogram), geometry.detector_shape[1]))
    mu = fdk_operator(geometry, grid, spacing_mm, kernel, planar=planar, device=device)(sinogram)
    radii_mm = np.hypot(centres(grid[1], spacing_mm[1])[:, None], centres(grid[2], spacing_mm[2]))
    mu[:, radii_mm > geometry.field_radius_mm] = 0
    return mu


def rows_crossing(geometry: ConeBeam, grid: Shape, spacing_mm: Spacing) -> slice:
    """The detector's rows whose rays may cross a grid. There is at least one."""
    height_mm = (grid[0] + 1) * spacing_mm[0] / 2 * _greatest_magnification(geometry, grid, spacing_mm)
    distances_mm = np.abs(geometry.rows_mm)
    crossing = np.flatnonzero(distances_mm <= max(height_mm, distances_mm.min()))
    return slice(int(crossing[0]), int(crossing[-1]) + 1)


def whole_grid(
    sinogram: np.ndarray, geometry: ConeBeam, grid: Shape, spacing_mm: Spacing, planar: bool, device: str | None
) -> Shape:
    """A grid with as many more voxels at each side as it takes to hold all that the rays cross of the object."""
    half_y_mm, half_x_mm = _half_widths_mm(sinogram, geometry, device)
    half_z_mm = 0.0
    if not planar:
        radius_mm = min(math.hypot(half_y_mm, half_x_mm), geometry.field_radius_mm)
        farthest = (geometry.source_origin_mm + radius_mm) / geometry.source_detector_mm
        half_z_mm = np.abs(geometry.rows_mm).max() * farthest + spacing_mm[0] / 2
    lacking = np.divide((half_z_mm, half_y_mm, half_x_mm), spacing_mm) - np.divide(grid, 2)
    nz, ny, nx = (np.array(grid) + 2 * np.ceil(np.maximum(lacking - 1e-6, 0)).astype(int)).tolist()
    return nz, ny, nx


def middle(volume: Any, shape: Shape) -> Any:
    """The centred part of a larger volume."""
    starts = [(larger - size) // 2 for larger, size in zip(volume.shape[-3:], shape, strict=True)]
    return volume[(..., *(slice(start, start + size) for start, size in zip(starts, shape, strict=True)))]


def _greatest_magnification(geometry: ConeBeam, grid: Shape, spacing_mm: Spacing) -> float:
    corner_mm = math.hypot(grid[1] * spacing_mm[1], grid[2] * spacing_mm[2]) / 2
    return geometry.source_detector_mm / (geometry.source_origin_mm - min(corner_mm, geometry.field_radius_mm))


def _half_widths_mm(sinogram: np.ndarray, geometry: ConeBeam, device: str | None) -> tuple[float, float]:
    """How far the object reaches from the axis along y and x, by coarse images of bands of rows."""
    radius_mm = min(geometry.field_radius_mm, 0.68 * geometry.source_origin_mm)  # so that the corners fit the orbit
    pixel_mm = 2 * radius_mm / COARSE_SIDE
    bands = np.stack([band.mean(axis=0) for band in np.array_split(sinogram, min(len(sinogram), 16))])
    grid = (len(bands), COARSE_SIDE, COARSE_SIDE)
    coarse = fdk_of_whole(bands, geometry, grid, (pixel_mm,) * 3, Kernel("hann", 0.5 / pixel_mm), True, device).max(
        axis=0
    )
    usual = np.median(coarse[coarse >= coarse.mean()])
    is_object = coarse >= OBJECT_SHARE * usual
    places_mm = np.abs(centres(COARSE_SIDE, pixel_mm))
    half_y_mm, half_x_mm = (places_mm[is_object.any(axis=axis)].max(initial=0) + pixel_mm / 2 for axis in (1, 0))
    return half_y_mm, half_x_mm
