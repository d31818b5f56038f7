"""Joseph's projector: a ray takes one interpolated sample in each plane across its main direction."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy import float32

from ctsim.geometry import ConeBeam
from ctsim.operators.cpu.strips import GAIN, PAIRS, PLACE, STEP, STRIP, Heights, Planes, Scratch, add_strip, divide_up
from ctsim.scan import Spacing
from ctsim.support.jit import compiled_bare
from ctsim.support.simd import (
    LANES,
    aligned_zeros,
    bits_below,
    load,
    lowest_bit,
    maximum,
    minimum,
    splat,
    store,
    store_some,
    unless_negative,
)
from ctsim.support.threads import chunks, thread_count, thread_map

VIEWS = 16  # traced together, so that the voxels of a strip stay in the cache
DIAGONAL_SLACK = 1.00001  # so that a diagonal ray belongs to both turns; the second then has the last word
TASKS_PER_THREAD = 8  # at least, so that every thread has work to the end

# Where each vector lies in the record of one view's rays.
_SIDE = 0  # where the rays cross the middle plane
_SLOPE = LANES  # how far that moves from plane to plane
_STEP = 2 * LANES  # how far apart their rows are in the middle plane
_GROWTH = 3 * LANES  # what that gains from plane to plane
_SHARE = 4 * LANES  # the share of a ray that lies between two planes
_RECORD = 5 * LANES


class _Scales(NamedTuple):
    """The geometry as float32, for a volume turned so that the rays run along its y."""

    source_origin_mm: float32
    source_detector_mm: float32
    dy: float32
    dx: float32
    row_step: float32  # a detector row's height, in slices
    middle_plane: float32


def project(mu: np.ndarray, spacing_mm: Spacing, geometry: ConeBeam, planar: bool) -> np.ndarray:
    """See :func:`ctsim.project`."""
    rows = len(mu) if planar else geometry.detector_shape[0]
    heights = Heights.of(rows, len(mu), geometry.axis_row, None, planar)
    sinogram = np.empty((rows, geometry.views, geometry.detector_shape[1]), float32)
    lengths_mm = np.empty((rows, geometry.detector_shape[1] + LANES), float32)
    lengths_mm[:] = np.pad(geometry.ray_lengths_mm(planar)[:, 0], ((0, 0), (0, LANES)))
    columns_mm = np.pad(geometry.columns_mm, (0, LANES), "edge").astype(float32)
    solid = np.asarray(mu.any(axis=0))

    def trace_rays_along_y(turns: int) -> None:
        """Fill in the rays that run mainly along y once the scene has had this many quarter turns."""
        planes = planes_across_y(mu, turns)
        turned_solid = np.rot90(solid, turns)
        filled = _filled_spans(turned_solid)
        angles = geometry.angles_rad - turns * np.pi / 2
        sines = np.sin(angles).astype(float32)
        cosines = np.cos(angles).astype(float32)
        scales = _Scales(
            source_origin_mm=float32(geometry.source_origin_mm),
            source_detector_mm=float32(geometry.source_detector_mm),
            dy=float32(spacing_mm[1 + turns]),
            dx=float32(spacing_mm[2 - turns]),
            row_step=float32(geometry.detector_pixel_mm[0] / spacing_mm[0]),
            middle_plane=float32((len(turned_solid) - 1) / 2),
        )

        def trace(task: tuple[slice, slice]) -> None:
            views, columns = task
            _trace(
                planes,
                filled,
                scales,
                sines[views],
                cosines[views],
                columns_mm,
                lengths_mm,
                heights,
                scratch=Scratch.for_planes(planes),
                rays=aligned_zeros(VIEWS * _RECORD),
                chosen=np.zeros(VIEWS, np.int64),
                totals=aligned_zeros(VIEWS * rows * LANES),
                sinogram=sinogram,
                first_view=views.start,
                first_column=columns.start,
                end_column=columns.stop,
            )

        thread_map(trace, _tasks(geometry))

    trace_rays_along_y(turns=0)
    trace_rays_along_y(turns=1)
    return sinogram


def _tasks(geometry: ConeBeam) -> list[tuple[slice, slice]]:
    """The views and columns that a thread takes at a time."""
    columns = geometry.detector_shape[1]
    tasks_per_view = divide_up(TASKS_PER_THREAD * thread_count() * VIEWS, geometry.views)
    width = divide_up(columns, tasks_per_view * LANES) * LANES
    return list(product(chunks(geometry.views, VIEWS), chunks(columns, width)))


def planes_across_y(mu: np.ndarray, turns: int) -> Planes:
    """The volume, after no quarter turn or one, as a ``(z, x)`` plane for each y."""
    nz, ny, nx = np.rot90(mu, turns, (1, 2)).shape
    planes = Planes.empty(ny, nz, nx)
    targets = planes.values(slice(0, ny))

    def fill(slices: slice) -> None:
        for image, target in zip(mu[slices], targets[slices], strict=True):
            target[:] = cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE) if turns else image  # NumPy turns it slowly

    thread_map(fill, chunks(nz, 4))
    return planes


def _filled_spans(solid: np.ndarray) -> np.ndarray:
    """For each strip, the open interval across it that is not empty."""
    strips = np.logical_or.reduceat(solid, np.arange(0, len(solid), STRIP))
    before_first = strips.argmax(axis=1) - 1
    after_last = strips.shape[1] - strips[:, ::-1].argmax(axis=1)
    spans = np.stack([before_first, after_last], axis=1)
    no_span = (1e30, -1e30)
    return np.where(strips.any(axis=1, keepdims=True), spans, no_span).astype(float32)


@compiled_bare
def _trace(
    planes: Planes,
    filled: np.ndarray,
    scales: _Scales,
    sines: np.ndarray,
    cosines: np.ndarray,
    columns_mm: np.ndarray,
    lengths_mm: np.ndarray,
    heights: Heights,
    scratch: Scratch,
    rays: np.ndarray,
    chosen: np.ndarray,
    totals: np.ndarray,
    sinogram: np.ndarray,
    first_view: int,
    first_column: int,
    end_column: int,
) -> None:
    """Write the line integrals of those rays, among some views and columns, that run mainly along y.

    ``rays``, ``chosen`` and ``totals`` are working memory. For each view they hold the record of its rays, a bit for
    each lane whose ray runs along y, and a running sum for each row.
    """
    source_origin, source_detector, dy, dx, row_step, middle_plane = scales
    rows, views, columns = sinogram.shape
    table = scratch.table
    zero = splat(float32(0))
    for column in range(first_column, end_column, LANES):
        # Choose the rays, and record their paths.
        used_lanes = min(LANES, columns - column)
        for view in range(len(sines)):
            u = load(columns_mm, column)
            sin = splat(sines[view])
            cos = splat(cosines[view])
            run_x = (u * cos - splat(source_detector) * sin) * splat(dy)
            run_y = (u * sin + splat(source_detector) * cos) * splat(dx)
            lead = run_y * run_y * splat(float32(DIAGONAL_SLACK)) - run_x * run_x
            chosen[view] = ~bits_below(lead, zero) & ((1 << used_lanes) - 1)
            if chosen[view]:
                # The other lanes follow a chosen ray, so that they read nothing far away.
                u = unless_negative(lead, u, splat(columns_mm[column + lowest_bit(chosen[view])]))
                share = splat(dy) / (u * sin + splat(source_detector) * cos)
                record = view * _RECORD
                side = u * share * splat(source_origin / (dx * dy)) + splat(float32(planes.width - 1) / float32(2))
                store(rays, record + _SIDE, side)
                store(rays, record + _SLOPE, (u * cos - splat(source_detector) * sin) * share / splat(dx))
                store(rays, record + _STEP, cos * share * splat(row_step * source_origin / dy))
                store(rays, record + _GROWTH, share * splat(row_step))
                store(rays, record + _SHARE, maximum(share, zero - share))
                for row in range(rows):
                    store(totals, (view * rows + row) * LANES, zero)

        # Add up their samples, a strip of planes at a time.
        for pair in range(0, (rows + 1) // 2, PAIRS):
            for strip in range(len(filled)):
                plane = splat(float32(strip * STRIP) - middle_plane)
                for view in range(len(sines)):
                    if not chosen[view]:
                        continue
                    record = view * _RECORD
                    slope = load(rays, record + _SLOPE)
                    growth = load(rays, record + _GROWTH)
                    side = load(rays, record + _SIDE) + plane * slope
                    steps = load(rays, record + _STEP) + plane * growth
                    last_side = side + splat(float32(STRIP - 1)) * slope
                    past_start = bits_below(splat(filled[strip, 0]), maximum(side, last_side))
                    before_end = bits_below(minimum(side, last_side), splat(filled[strip, 1]))
                    if not past_start & before_end:
                        continue  # nothing but air
                    for k in range(STRIP):
                        store(table, PLACE + k * LANES, side + splat(float32(k)) * slope)
                        store(table, GAIN + k * LANES, splat(float32(1)))
                        store(table, STEP + k * LANES, steps + splat(float32(k)) * growth)
                    add_strip(planes, strip * STRIP, scratch, heights, pair, totals, view * rows * LANES)

        # Multiply by the length of ray that each sample stands for.
        for view in range(len(sines)):
            if not chosen[view]:
                continue
            for row in range(rows):
                value = load(totals, (view * rows + row) * LANES) * load(rays, view * _RECORD + _SHARE)
                value = value * load(lengths_mm, row * len(columns_mm) + column)
                store_some(sinogram, (row * views + first_view + view) * columns + column, value, chosen[view])
