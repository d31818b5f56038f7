"""The exact transposes of the projector and of FDK."""

import cv2
import numpy as np
from numpy import float32

from ctsim.geometry import ConeBeam, Shape, centres
from ctsim.operators.cpu.backward import FILTER_VALUES, batches_of_views, convolve
from ctsim.operators.cpu.forward import DIAGONAL_SLACK, planes_across_y
from ctsim.operators.cpu.spreading import Spreading, spread
from ctsim.operators.cpu.strips import Heights, Planes
from ctsim.operators.filters import RampFilter
from ctsim.scan import Spacing
from ctsim.support.threads import chunks, thread_map


def project_transposed(
    sinogram: np.ndarray, geometry: ConeBeam, shape: Shape, spacing_mm: Spacing, planar: bool
) -> np.ndarray:
    """Give each ray's value to the voxels that :func:`project` reads for it, with the same weights."""
    nz, ny, nx = shape
    rows, _, columns = sinogram.shape
    heights = Heights.of(rows, nz, geometry.axis_row, None, planar)
    lengths_mm = geometry.ray_lengths_mm(planar).astype(float32)
    across_y = Planes.empty(ny, nz, nx)
    across_x = Planes.empty(nx, nz, ny)

    def add_views(batch: slice) -> None:
        given = sinogram[:, batch]
        count = given.shape[1]
        sheets = Planes.empty(count, rows, columns)
        thread_map(lambda some: np.multiply(given[:, some], lengths_mm, out=sheets.values(some)), chunks(count, 64))
        angles = geometry.angles_rad[batch]
        for turns, (planes, lines) in enumerate(((across_y, ny), (across_x, nx))):
            turned = angles - turns * np.pi / 2
            spacing = _turned_spacing(spacing_mm, turns)
            spreading = Spreading(
                spans=_rays_along_y(geometry, turned, spacing, has_diagonal=turns == 1),
                perspectives=_ray_perspectives(geometry, turned, spacing, lines),
                sheets_are_views=True,
                falloff=1,
                origin=geometry.axis_column,
                plane_origin=(planes.width - 1) / 2,
                heights=heights,
            )
            spread(sheets, planes, lines, spreading)

    for batch in batches_of_views(sinogram.shape, planar):
        add_views(batch)

    volume = np.empty(shape, float32)

    def add_turns(z: int) -> None:
        turned_back = cv2.rotate(across_x.values(slice(0, nx))[z], cv2.ROTATE_90_CLOCKWISE)
        np.add(across_y.values(slice(0, ny))[z], turned_back, out=volume[z])

    thread_map(add_turns, range(nz))
    return volume


def reconstruct_transposed(
    volume: np.ndarray,
    ramp: RampFilter,
    geometry: ConeBeam,
    spacing_mm: Spacing,
    centre_mm: tuple[float, float],
    planar: bool,
) -> np.ndarray:
    """Give each voxel's value to the pixels that :func:`reconstruct` reads for it, and filter them."""
    rows = len(volume) if planar else geometry.detector_shape[0]
    _, views, columns = geometry.sinogram_shape
    sinogram = np.empty((rows, views, columns), float32)
    # Each view is given the lines of voxels that it sees more nearly from the side.
    faces_y = np.abs(np.cos(geometry.angles_rad)) >= np.abs(np.sin(geometry.angles_rad))
    centre_y, centre_x = centre_mm
    for turns, (chosen, centre) in enumerate(((faces_y, (centre_y, centre_x)), (~faces_y, (-centre_x, centre_y)))):
        count = int(chosen.sum())
        sheets = planes_across_y(volume, turns)
        lines = volume.shape[1 + turns]
        angles = geometry.angles_rad[chosen] - turns * np.pi / 2
        spreading = Spreading(
            spans=np.array([(line, 0, sheets.width) for line in range(lines)]),
            perspectives=_voxel_perspectives(geometry, angles, _turned_spacing(spacing_mm, turns), lines, centre),
            sheets_are_views=False,
            falloff=2,
            origin=(sheets.width - 1) / 2,
            plane_origin=geometry.axis_column,
            heights=Heights.of(len(volume), rows, None, geometry.axis_row, planar),
        )
        planes = Planes.empty(count, rows, columns)
        spread(sheets, planes, count, spreading)
        sinogram[:, chosen] = planes.values(slice(0, count))

    def filter_views(some: slice) -> None:
        sinogram[:, some] = convolve(sinogram[:, some], ramp)
        sinogram[:, some] = ramp.weigh(sinogram, some)

    thread_map(filter_views, chunks(views, max(1, FILTER_VALUES // (rows * columns))))
    return sinogram


def _turned_spacing(spacing_mm: Spacing, turns: int) -> Spacing:
    return spacing_mm[0], spacing_mm[1 + turns], spacing_mm[2 - turns]


def _rays_along_y(geometry: ConeBeam, angles: np.ndarray, spacing_mm: Spacing, has_diagonal: bool) -> np.ndarray:
    """``(view, first column, end column)`` for each run of rays that go mainly up y, or mainly down it."""
    _, dy, dx = spacing_mm
    sines = np.sin(angles)[:, None].astype(float32)
    cosines = np.cos(angles)[:, None].astype(float32)
    columns_mm = geometry.columns_mm.astype(float32)
    distance = float32(geometry.source_detector_mm)
    slack = DIAGONAL_SLACK if has_diagonal else 1 / DIAGONAL_SLACK
    run_x = np.abs(columns_mm * cosines - distance * sines) * float32(dy / dx / slack**0.5)
    run_y = columns_mm * sines + distance * cosines
    spans = []
    for chosen in (run_y >= run_x, run_y <= -run_x):
        firsts = chosen.argmax(axis=1)
        ends = len(columns_mm) - chosen[:, ::-1].argmax(axis=1)
        spans.append(np.column_stack([np.arange(len(angles)), firsts, ends])[chosen.any(axis=1)])
    return np.concatenate(spans)


def _ray_perspectives(geometry: ConeBeam, angles: np.ndarray, spacing_mm: Spacing, lines: int) -> np.ndarray:
    """Where a view's rays cross the planes of the volume. The denominator is their run along y, in planes."""
    dz, dy, dx = spacing_mm
    row_mm, column_mm = geometry.detector_pixel_mm
    sin = np.sin(angles)
    cos = np.cos(angles)
    run_x = -geometry.source_detector_mm * sin  # of the ray through the axis
    run_y = geometry.source_detector_mm * cos

    def at(y: float) -> np.ndarray:
        a = y * run_x / dx
        b = (geometry.source_origin_mm + y * cos) * column_mm / dx
        s = (y + geometry.source_origin_mm * cos) * row_mm / dz
        return np.column_stack([a, b, run_y, sin * column_mm, s]) / dy

    first_y = centres(lines, dy)[0]
    return np.stack([at(first_y), at(first_y + dy) - at(first_y)], axis=1)


def _voxel_perspectives(
    geometry: ConeBeam, angles: np.ndarray, spacing_mm: Spacing, lines: int, centre_mm: tuple[float, float]
) -> np.ndarray:
    """Where the lines of voxels fall on each view. The denominator is their depth over the axis's."""
    dz, dy, dx = spacing_mm
    row_mm, column_mm = geometry.detector_pixel_mm
    centre_y, x = centre_mm
    sin = np.sin(angles)
    cos = np.cos(angles)
    columns_per_mm = geometry.magnification / column_mm

    def at(y: float) -> np.ndarray:
        a = (x * cos + y * sin) * columns_per_mm
        b = dx * cos * columns_per_mm
        c = 1 + (y * cos - x * sin) / geometry.source_origin_mm
        d = -dx * sin / geometry.source_origin_mm
        s = np.full(len(angles), dz * geometry.magnification / row_mm)
        return np.column_stack([a, b, c, d, s])

    first_y = centre_y + centres(lines, dy)[0]
    return np.stack([at(first_y), at(first_y + dy) - at(first_y)], axis=1)
