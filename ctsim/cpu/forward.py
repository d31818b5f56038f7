"""Joseph's projector: a ray takes one interpolated sample in each plane across its main direction."""

import numpy as np

from ctsim.cpu.columns import (
    LEFT,
    RIGHT,
    STEP,
    STRIP,
    F,
    Layout,
    add_strip,
    aligned_zeros,
    pack,
    strip_scratch,
    whole_vectors,
)
from ctsim.geometry import ConeBeam, corner_radius_mm
from ctsim.lanes import LANES, floor, lane_numbers, maximum, minimum, splat, store, store_offsets
from ctsim.scan import Spacing
from ctsim.threads import bare_kernel, each, spans

VIEWS, COLUMNS = 8, 32  # rays traced together, so that the voxels of a strip stay in the cache


def project(mu: np.ndarray, spacing_mm: Spacing, geometry: ConeBeam, planar: bool) -> np.ndarray:
    """See :func:`ctsim.project`."""
    nz, ny, nx = mu.shape
    rows = nz if planar else geometry.detector_shape[0]
    row_step = geometry.detector_pixel_mm[0] / spacing_mm[0]
    furthest_mm = geometry.source_origin_mm + corner_radius_mm(mu.shape, spacing_mm) + max(spacing_mm[1:])
    layout = Layout.plan(nz, rows, row_step * furthest_mm / geometry.source_detector_mm, planar)

    # A border of empty columns lets a ray fade out across the volume's edge.
    volume = layout.allocate((ny + 2) * (nx + 2))
    line = (nx + 2) * layout.stride
    corner = layout.span + line + layout.stride
    each(lambda ys: pack(mu[:, ys], volume, corner + ys.start * line, line, layout.stride), spans(ny, 32))

    filled = _filled_spans(mu)
    sinogram = np.empty((rows, geometry.views, geometry.detector_shape[1]), np.float32)
    angles, columns = geometry.angles_rad, geometry.columns_mm
    heights = np.zeros(rows) if planar else geometry.rows_mm
    distances = float(geometry.source_origin_mm), float(geometry.source_detector_mm)

    def trace(views: slice) -> None:
        totals = aligned_zeros(VIEWS * COLUMNS * whole_vectors(rows))
        # At plane i a ray is `side + i·slope` voxels across, and its rows are `step + i·growth` voxels apart.
        # `lines` holds those four and the share of the ray between planes; `limits` its planes and two strides.
        scratch = *strip_scratch(), np.zeros((VIEWS * COLUMNS, 5)), np.zeros((VIEWS * COLUMNS, 4), np.int64)
        grid = (nz, ny, nx), spacing_mm[1:], (corner, line, layout.stride)
        _trace(
            volume,
            *grid,
            distances,
            angles[views],
            columns,
            heights,
            row_step,
            layout.mode,
            filled,
            scratch,
            totals,
            sinogram,
            views.start,
        )

    each(trace, spans(geometry.views, VIEWS))
    return sinogram


def _filled_spans(mu: np.ndarray) -> np.ndarray:
    """For each strip of planes of constant y, then of constant x: the open interval across that is not empty."""
    solid = np.asarray(mu.any(axis=0))
    found = np.zeros((2, -(-max(solid.shape) // STRIP), 2), np.float32)
    for spans_of, planes in zip(found, (solid, solid.T), strict=True):
        for span, strip in zip(spans_of, spans(len(planes), STRIP), strict=False):
            across = np.flatnonzero(planes[strip].any(axis=0))
            span[:] = (across[0] - 1, across[-1] + 1) if len(across) else (1e9, -1e9)
    return found


@bare_kernel
def _trace(
    volume: np.ndarray,
    shape: tuple[int, int, int],
    pixel_mm: tuple[float, float],
    addresses: tuple[int, int, int],
    distances_mm: tuple[float, float],
    angles: np.ndarray,
    columns_mm: np.ndarray,
    heights_mm: np.ndarray,
    row_step: float,
    mode: int,
    filled: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    totals: np.ndarray,
    sinogram: np.ndarray,
    first_view: int,
) -> None:
    nz, ny, nx = shape
    dy, dx = pixel_mm
    corner, line, stride = addresses
    orbit, distance = distances_mm
    rows, rays = len(heights_mm), VIEWS * COLUMNS
    depth = len(totals) // rays
    offsets, table, lines, limits = scratch

    for block in range(0, len(columns_mm), COLUMNS):
        count = min(COLUMNS, len(columns_mm) - block)
        limits[:] = 0
        totals[:] = 0
        for view in range(len(angles)):
            sin, cos = np.sin(angles[view]), np.cos(angles[view])
            source_x, source_y = orbit * sin / dx + (nx - 1) / 2, -orbit * cos / dy + (ny - 1) / 2
            for column in range(count):
                u, ray = columns_mm[block + column], view * COLUMNS + column
                run_x, run_y = (u * cos - distance * sin) / dx, (u * sin + distance * cos) / dy
                if abs(run_x) > abs(run_y):
                    origin, run, across, drift, planes, width = source_x, run_x, source_y, run_y, nx, ny
                    limits[ray, 2], limits[ray, 3] = stride, line
                else:
                    origin, run, across, drift, planes, width = source_y, run_y, source_x, run_x, ny, nx
                    limits[ray, 2], limits[ray, 3] = line, stride
                slope = drift / run if abs(drift / run) > 1e-12 else 1e-12
                side = across - origin * slope
                enter, leave = (-1 - side) / slope, (width - side) / slope
                limits[ray, 0] = np.ceil(min(max(min(enter, leave), 0.0), planes))
                limits[ray, 1] = np.ceil(min(max(max(enter, leave), 0.0), planes))
                lines[ray, 0], lines[ray, 1] = side, slope
                lines[ray, 2], lines[ray, 3] = -origin / run * row_step, row_step / run
                lines[ray, 4] = 1 / abs(run)

        for strip in range(0, max(nx, ny), STRIP):
            for ray in range(rays):
                begin = max(strip, limits[ray, 0])
                terms = min(strip + STRIP, limits[ray, 1]) - begin
                if terms <= 0:
                    continue
                along, sideways = np.int32(limits[ray, 2]), np.int32(limits[ray, 3])
                edge = F(nx if sideways == stride else ny)
                side0, slope0 = F(lines[ray, 0] + begin * lines[ray, 1]), F(lines[ray, 1])
                step0, growth = F(lines[ray, 2] + begin * lines[ray, 3]), F(lines[ray, 3])
                span, last = filled[0 if sideways == stride else 1, strip // STRIP], side0 + F(terms - 1) * slope0
                if max(side0, last) <= span[0] or min(side0, last) >= span[1]:
                    continue  # nothing but air
                base = np.int32(corner + begin * along)
                for k in range(0, STRIP, LANES):
                    plane = lane_numbers() + splat(F(k))
                    position = minimum(maximum(splat(side0) + plane * splat(slope0), splat(F(-1))), splat(edge))
                    whole = minimum(floor(position), splat(edge - F(1)))
                    store(table, RIGHT + k, position - whole)
                    store(table, LEFT + k, splat(F(1)) - (position - whole))
                    store(table, STEP + k, splat(step0) + plane * splat(growth))
                    store_offsets(offsets, k, base, plane, along, whole, sideways)
                widest = max(step0, step0 + F(terms - 1) * growth)
                add_strip(volume, nz, sideways, offsets, table, terms, widest, rows, mode, totals, ray * depth)

        for view in range(len(angles)):
            for row in range(rows):
                for column in range(count):
                    ray = view * COLUMNS + column
                    length = np.sqrt(distance**2 + columns_mm[block + column] ** 2 + heights_mm[row] ** 2)
                    value = totals[ray * depth + row] * length * lines[ray, 4]
                    sinogram[row, first_view + view, block + column] = value
