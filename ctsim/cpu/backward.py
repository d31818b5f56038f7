"""FDK's filtering and voxel-driven backprojection."""

import math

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
from ctsim.filters import RampFilter
from ctsim.geometry import ConeBeam, Shape, centres
from ctsim.lanes import LANES, floor, lane_numbers, largest, load, maximum, minimum, splat, store, store_offsets
from ctsim.scan import Spacing
from ctsim.threads import bare_kernel, each, spans

TILE = 16  # voxel columns to a side that share the detector columns in the cache
BATCH_BYTES = 256 << 20  # filtered views held at a time
FILTER_VALUES = 1 << 16  # detector values filtered at a time, to stay in the cache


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
    rows, views, columns = sinogram.shape
    ys = (centres(ny, spacing_mm[1]) + centre_mm[0]).astype(np.float32)
    xs = (centres(nx, spacing_mm[2]) + centre_mm[1]).astype(np.float32)
    orbit = geometry.source_origin_mm
    row_step = spacing_mm[0] * geometry.magnification / geometry.detector_pixel_mm[0]
    per_mm = geometry.magnification / geometry.detector_pixel_mm[1]
    layout = Layout.plan(rows, nz, row_step * orbit / (orbit - math.hypot(abs(ys).max(), abs(xs).max())), planar)

    line = (columns + 2) * layout.stride  # an empty column on either side
    batch = min(views, max(1, BATCH_BYTES // (4 * line * STRIP)) * STRIP)
    filtered = layout.allocate(batch * (columns + 2))
    corner = layout.span + layout.stride
    volume = np.zeros(shape, np.float32)

    def add_views(first: int, last: int) -> None:
        def filter_views(some: slice) -> None:
            planes = ramp.apply(sinogram, slice(first + some.start, first + some.stop))
            pack(planes, filtered, corner + some.start * line, line, layout.stride)

        def backproject(band: slice) -> None:
            totals = aligned_zeros(TILE * TILE * whole_vectors(nz))
            detector = (rows, columns, last - first), (corner, line, layout.stride), (F(orbit), F(per_mm), F(row_step))
            _backproject(
                filtered,
                *detector,
                sines,
                cosines,
                ys[band],
                xs,
                layout.mode,
                *strip_scratch(),
                totals,
                volume,
                band.start,
            )

        angles = np.resize(geometry.angles_rad[first:last], last - first + STRIP)
        sines, cosines = np.sin(angles).astype(np.float32), np.cos(angles).astype(np.float32)
        each(filter_views, spans(last - first, max(1, FILTER_VALUES // (rows * columns))))
        each(backproject, spans(ny, TILE))

    for some in spans(views, batch):
        add_views(some.start, some.stop)
    return volume


@bare_kernel
def _backproject(
    filtered: np.ndarray,
    counts: tuple[int, int, int],
    addresses: tuple[int, int, int],
    scales: tuple[float, float, float],
    sines: np.ndarray,
    cosines: np.ndarray,
    ys_mm: np.ndarray,
    xs_mm: np.ndarray,
    mode: int,
    offsets: np.ndarray,
    table: np.ndarray,
    totals: np.ndarray,
    volume: np.ndarray,
    first_y: int,
) -> None:
    rows, columns, views = counts
    corner, line, stride = addresses
    orbit, columns_per_mm, row_step = scales
    nz, depth = volume.shape[0], len(totals) // (TILE * TILE)
    middle, edge = F((columns - 1) / 2), F(columns)

    for block in range(0, len(xs_mm), TILE):
        count = min(TILE, len(xs_mm) - block)
        totals[:] = 0
        for strip in range(0, views, STRIP):
            terms, base = min(STRIP, views - strip), np.int32(corner + strip * line)
            for j in range(len(ys_mm)):
                for i in range(count):
                    x, y, widest = splat(xs_mm[block + i]), splat(ys_mm[j]), splat(F(0))
                    for k in range(0, STRIP, LANES):
                        sin, cos = load(sines, strip + k), load(cosines, strip + k)
                        zoom = splat(orbit) / (splat(orbit) - x * sin + y * cos)
                        position = splat(middle) + (x * cos + y * sin) * zoom * splat(columns_per_mm)
                        position = minimum(maximum(position, splat(F(-1))), splat(edge))
                        whole = minimum(floor(position), splat(edge - F(1)))
                        right = (position - whole) * zoom * zoom
                        store(table, RIGHT + k, right)
                        store(table, LEFT + k, zoom * zoom - right)
                        store(table, STEP + k, zoom * splat(row_step))
                        widest = maximum(widest, zoom)
                        store_offsets(offsets, k, base + k * line, lane_numbers(), line, whole, stride)
                    at = (j * TILE + i) * depth
                    add_strip(
                        filtered, rows, stride, offsets, table, terms, largest(widest) * row_step, nz, mode, totals, at
                    )
        for z in range(nz):
            for j in range(len(ys_mm)):
                for i in range(count):
                    volume[z, first_y + j, block + i] += totals[(j * TILE + i) * depth + z]
