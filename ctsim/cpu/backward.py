"""FDK's filtering and voxel-driven backprojection."""

import math

import numpy as np

from ctsim.cpu.columns import LEFT, RIGHT, STEP, STRIP, F, Layout, add_strip, aligned_zeros, pack, whole_vectors
from ctsim.filters import RampFilter
from ctsim.geometry import ConeBeam, Shape, centres
from ctsim.scan import Spacing
from ctsim.threads import each, kernel, spans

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
            _backproject(filtered, *detector, sines, cosines, ys[band], xs, planar, totals, volume, band.start)

        angles = np.resize(geometry.angles_rad[first:last], last - first + STRIP)
        sines, cosines = np.sin(angles).astype(np.float32), np.cos(angles).astype(np.float32)
        each(filter_views, spans(last - first, max(1, FILTER_VALUES // (rows * columns))))
        each(backproject, spans(ny, TILE))

    for some in spans(views, batch):
        add_views(some.start, some.stop)
    return volume


@kernel
def _backproject(
    filtered: np.ndarray,
    counts: tuple[int, int, int],
    addresses: tuple[int, int, int],
    scales: tuple[float, float, float],
    sines: np.ndarray,
    cosines: np.ndarray,
    ys_mm: np.ndarray,
    xs_mm: np.ndarray,
    planar: bool,
    totals: np.ndarray,
    volume: np.ndarray,
    first_y: int,
) -> None:
    rows, columns, views = counts
    corner, line, stride = addresses
    orbit, columns_per_mm, row_step = scales
    nz, depth = volume.shape[0], len(totals) // (TILE * TILE)
    offsets, table = np.zeros(2 * STRIP, np.int32), np.zeros(4 * STRIP, np.float32)
    middle, edge = F((columns - 1) / 2), F(columns)

    for block in range(0, len(xs_mm), TILE):
        count = min(TILE, len(xs_mm) - block)
        totals[:] = 0
        for strip in range(0, views, STRIP):
            terms, base = min(STRIP, views - strip), np.int32(corner + strip * line)
            for j in range(len(ys_mm)):
                for i in range(count):
                    x, y, widest = xs_mm[block + i], ys_mm[j], F(0)
                    for k in range(STRIP):
                        sin, cos = sines[np.uintp(strip + k)], cosines[np.uintp(strip + k)]
                        zoom = orbit / (orbit - x * sin + y * cos)
                        position = min(max(middle + (x * cos + y * sin) * zoom * columns_per_mm, F(-1)), edge)
                        whole = min(np.floor(position), edge - F(1))
                        right = (position - whole) * zoom * zoom
                        table[RIGHT + k], table[LEFT + k] = right, zoom * zoom - right
                        table[STEP + k] = zoom * row_step
                        widest = max(widest, zoom * row_step)
                        offsets[k] = base + np.int32(k) * np.int32(line) + np.int32(whole) * np.int32(stride)
                    at = (j * TILE + i) * depth
                    add_strip(filtered, rows, stride, offsets, table, terms, widest, nz, planar, totals, at)
        for z in range(nz):
            for j in range(len(ys_mm)):
                for i in range(count):
                    volume[z, first_y + j, block + i] += totals[(j * TILE + i) * depth + z]
