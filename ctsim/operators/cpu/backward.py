"""FDK's filtering and voxel-driven backprojection."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy import float32

from ctsim.geometry import ConeBeam, Shape, centres
from ctsim.operators.cpu.strips import GAIN, PAIRS, PLACE, STEP, STRIP, Heights, Planes, Scratch, add_strip, divide_up
from ctsim.operators.filters import RampFilter
from ctsim.scan import Spacing
from ctsim.support.jit import compiled_bare
from ctsim.support.simd import LANES, aligned_zeros, load, splat, store
from ctsim.support.threads import chunks, thread_map

TILE_WIDTH = 4  # a tile is the voxels in one vector's lanes
TILE_HEIGHT = LANES // TILE_WIDTH
BLOCK_WIDTH = 64  # a block is the voxels whose tiles share the detector's rows in the cache
BLOCK_HEIGHT = 32
BATCH_BYTES = 256 << 20  # filtered views held at a time
FILTER_VALUES = 1 << 17  # detector values filtered at a time, to stay in the cache


class _Scales(NamedTuple):
    """The geometry as float32."""

    source_origin_mm: float32
    columns_per_mm: float32  # at the axis
    rows_per_slice: float32  # likewise
    axis_column: float32


def reconstruct(
    sinogram: np.ndarray,
    ramp: RampFilter,
    geometry: ConeBeam,
    shape: Shape,
    spacing_mm: Spacing,
    centre_mm: tuple[float, float],
    planar: bool,
) -> np.ndarray:
    """See :func:`ctsim.fdk`."""
    nz, ny, nx = shape
    rows, _, columns = sinogram.shape
    ys_mm, xs_mm = _tile_positions(shape, spacing_mm, centre_mm)
    row_mm, column_mm = geometry.detector_pixel_mm
    scales = _Scales(
        source_origin_mm=float32(geometry.source_origin_mm),
        columns_per_mm=float32(geometry.magnification / column_mm),
        rows_per_slice=float32(spacing_mm[0] * geometry.magnification / row_mm),
        axis_column=float32(geometry.axis_column),
    )
    heights = Heights.of(nz, rows, None, geometry.axis_row, planar)
    volume = np.zeros(shape, float32)

    def add_views(batch: slice) -> None:
        count = batch.stop - batch.start
        planes = Planes.empty(count, rows, columns)
        angles = np.resize(geometry.angles_rad[batch], divide_up(count, STRIP) * STRIP)  # the extra planes are empty
        sines = np.sin(angles).astype(float32)
        cosines = np.cos(angles).astype(float32)

        def filter_views(some: slice) -> None:
            weighted = ramp.weigh(sinogram, slice(batch.start + some.start, batch.start + some.stop))
            planes.values(some)[:] = convolve(weighted, ramp)

        def backproject(corner: tuple[int, int]) -> None:
            top, left = corner
            scratch = Scratch.for_planes(planes)
            totals = aligned_zeros(BLOCK_HEIGHT * BLOCK_WIDTH * nz)
            _backproject(planes, scales, sines, cosines, ys_mm, xs_mm, heights, scratch, totals, volume, top, left)

        thread_map(filter_views, chunks(count, max(1, FILTER_VALUES // (rows * columns))))
        thread_map(backproject, product(range(0, ny, BLOCK_HEIGHT), range(0, nx, BLOCK_WIDTH)))

    for batch in batches_of_views(sinogram.shape, planar):
        add_views(batch)
    return volume


def batches_of_views(sinogram_shape: tuple[int, ...], planar: bool) -> list[slice]:
    rows, views, columns = sinogram_shape
    if planar:  # all at once, so that no image's rounding depends on how many images there are
        return [slice(0, views)]
    strip_bytes = 4 * rows * columns * STRIP
    return chunks(views, max(1, BATCH_BYTES // strip_bytes) * STRIP)


def _tile_positions(shape: Shape, spacing_mm: Spacing, centre_mm: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """A vector of y for each row of tiles, and one of x for each column. The last voxel repeats to fill its tile."""
    _, ny, nx = shape
    ys = np.pad(centres(ny, spacing_mm[1]) + centre_mm[0], (0, -ny % TILE_HEIGHT), "edge")
    xs = np.pad(centres(nx, spacing_mm[2]) + centre_mm[1], (0, -nx % TILE_WIDTH), "edge")
    lane_ys = ys.repeat(TILE_WIDTH)
    lane_xs = np.tile(xs.reshape(-1, TILE_WIDTH), TILE_HEIGHT).ravel()
    return lane_ys.astype(float32), lane_xs.astype(float32)


def convolve(values: np.ndarray, ramp: RampFilter) -> np.ndarray:
    """Filter the last axis. OpenCV's FFT takes a third of SciPy's time, and packs a spectrum into real numbers."""
    columns = values.shape[-1]
    lines = cv2.copyMakeBorder(values.reshape(-1, columns), 0, 0, 0, ramp.length - columns, cv2.BORDER_CONSTANT)
    cv2.dft(lines, lines, cv2.DFT_ROWS)
    lines *= ramp.response.repeat(2)[1 : ramp.length + 1] / float32(ramp.length)
    cv2.idft(lines, lines, cv2.DFT_ROWS | cv2.DFT_REAL_OUTPUT)
    return lines[:, :columns].reshape(values.shape)


@compiled_bare
def _backproject(
    planes: Planes,
    scales: _Scales,
    sines: np.ndarray,
    cosines: np.ndarray,
    ys_mm: np.ndarray,
    xs_mm: np.ndarray,
    heights: Heights,
    scratch: Scratch,
    totals: np.ndarray,
    volume: np.ndarray,
    top: int,
    left: int,
) -> None:
    """Add the filtered views to the block of ``volume`` at ``(top, left)``. ``totals`` gathers them tile by tile."""
    source_origin, columns_per_mm, rows_per_slice, axis_column = scales
    nz, ny, nx = volume.shape
    table = scratch.table
    height = min(BLOCK_HEIGHT, ny - top)
    width = min(BLOCK_WIDTH, nx - left)
    for pair in range(0, (nz + 1) // 2, PAIRS):
        for strip in range(0, len(sines), STRIP):
            for i in range(0, width, TILE_WIDTH):
                for j in range(0, height, TILE_HEIGHT):
                    x = load(xs_mm, (left + i) * TILE_HEIGHT)
                    y = load(ys_mm, (top + j) * TILE_WIDTH)
                    for k in range(STRIP):
                        view = np.uintp(strip + k)  # an unsigned index spares the check for a negative one
                        sin = splat(sines[view])
                        cos = splat(cosines[view])
                        zoom = splat(source_origin) / (splat(source_origin) - x * sin + y * cos)
                        column = splat(axis_column) + (x * cos + y * sin) * splat(columns_per_mm) * zoom
                        store(table, PLACE + k * LANES, column)
                        store(table, GAIN + k * LANES, zoom * zoom)
                        store(table, STEP + k * LANES, zoom * splat(rows_per_slice))
                    tile_start = (i * BLOCK_HEIGHT + j * TILE_WIDTH) * nz
                    add_strip(planes, strip, scratch, heights, pair, totals, tile_start)

    # The totals are ordered by column of tiles, row of tiles, slice and lane.
    for z in range(nz):
        for j in range(height):
            line = volume[z, top + j, left:]
            line_start = j // TILE_HEIGHT * LANES * nz + z * LANES + j % TILE_HEIGHT * TILE_WIDTH
            for i in range(width):
                tile_offset = i // TILE_WIDTH * TILE_WIDTH * BLOCK_HEIGHT * nz
                line[np.uintp(i)] += totals[np.uintp(line_start + tile_offset + i % TILE_WIDTH)]
