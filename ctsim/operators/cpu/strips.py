"""The step that projection and backprojection share: interpolate across a plane, resample along z, and add up.

A *plane* is a sheet of the volume that rays cross, or one view of the detector: ``(rows, width)`` values, with rows
along z. A vector's lanes are neighbouring rays, or neighbouring voxels, so they read one short span of each row.
On a circular orbit every row is read at the same places, and z is only scaled about its centre, so samples above and
below the centre share their weights, unless the detector is raised. Nothing depends on a symmetry of the views or on
the sizes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from ctsim.support.jit import inline
from ctsim.support.simd import (
    CACHE_LINE_FLOATS,
    LANES,
    aligned_zeros,
    floor,
    largest,
    load,
    maximum,
    minimum,
    pick,
    pick_near,
    smallest,
    splat,
    store,
    unless_negative,
)

STRIP = 8  # planes summed in registers at a time
PAIRS = 32  # mirrored pairs of samples taken at a time, so that their rows stay in the cache
_ROW = STRIP * LANES  # values in one vector for each plane of a strip

# Where each section of a strip's table begins. A section holds one vector for each plane.
PLACE = 0  # where the lanes cross the plane
GAIN = _ROW  # their weight; add_strip leaves here the share of it that the left neighbour gets
STEP = 2 * _ROW  # the rows between two samples
_RIGHT = 3 * _ROW  # the share of the weight that the right neighbour gets

# How far apart the lanes' places lie: within one vector, within a span of two, or over several such spans.
_NEAR, _FAR, _SEVERAL = range(3)
_SPAN = 2 * LANES - 1  # places that two vectors serve
_SLACK = float32(0.01)  # rows; more than any rounding error


def divide_up(count: int, size: int) -> int:
    """How many groups of ``size`` hold ``count`` things."""
    return (count + size - 1) // size


class Planes(NamedTuple):
    """Planes end to end in one array, with zeros around each row, and empty planes to fill the last strip."""

    flat: np.ndarray
    rows: int
    width: int
    pitch: int  # from one row to the next

    @classmethod
    def empty(cls, count: int, rows: int, width: int) -> "Planes":
        """Zeros for ``count`` planes."""
        lines = divide_up(width + 2, CACHE_LINE_FLOATS) | 1  # an odd number, so that rows do not evict each other
        pitch = lines * CACHE_LINE_FLOATS
        padded_count = divide_up(count, STRIP) * STRIP
        spare = 4 * pitch + 4 * LANES  # for loads that run past the last row
        return cls(aligned_zeros(padded_count * rows * pitch + spare), rows, width, pitch)

    def values(self, some: slice) -> np.ndarray:
        """A ``(rows, planes, width)`` view, to be filled."""
        size = self.rows * self.pitch
        block = self.flat[some.start * size : some.stop * size].reshape(-1, self.rows, self.pitch)
        return block[..., 1 : self.width + 1].swapaxes(0, 1)


class Heights(NamedTuple):
    """How samples lie along z: sample ``n`` is at row ``level_row + (n - level_sample) * step``."""

    samples: int
    level_sample: float32  # the one that lies in the source's plane
    level_row: float32  # likewise
    mirrored: bool  # both are in the middle
    planar: bool  # rows are separate images, and each is one sample

    @classmethod
    def of(
        cls, samples: int, rows: int, level_sample: float | None, level_row: float | None, planar: bool
    ) -> "Heights":
        """A level that is None lies in the middle."""
        middle = ((samples - 1) / 2, (rows - 1) / 2)
        if planar or level_sample is None:
            level_sample = middle[0]
        if planar or level_row is None:
            level_row = middle[1]
        return cls(samples, float32(level_sample), float32(level_row), (level_sample, level_row) == middle, planar)


class Scratch(NamedTuple):
    """One thread's working memory."""

    table: np.ndarray
    starts: np.ndarray  # where each plane's span begins
    rises: np.ndarray  # for each row and one more, a vector from each plane: its rise from the row before
    sums: np.ndarray  # for each row, the sums of its values over the two halves of the strip

    @classmethod
    def for_planes(cls, planes: Planes) -> "Scratch":
        """Memory for strips of these planes."""
        return cls(
            table=aligned_zeros(4 * _ROW),
            starts=np.zeros(STRIP, np.int64),
            rises=aligned_zeros((planes.rows + 1) * _ROW),
            sums=aligned_zeros(planes.rows * 2 * LANES),
        )


@inline
def add_strip(
    planes: Planes, plane: int, scratch: Scratch, heights: Heights, pair: int, totals: np.ndarray, at: int
) -> None:
    """Add the strip from ``plane`` on, as its table describes, to a vector for each sample from ``totals[at]``.

    Only ``PAIRS`` pairs of samples are served, from number ``pair`` on.
    """
    table, starts, rises, sums = scratch
    samples, centre_sample, centre_row, mirrored, planar = heights
    rows = planes.rows
    zero = splat(float32(0))
    one = splat(float32(1))

    # Split each place into a whole offset from its plane's start, and the weights of the two neighbours there.
    widest = zero
    min_steps = splat(float32(3e38))
    max_steps = zero
    for k in range(STRIP):
        place = minimum(maximum(load(table, PLACE + k * LANES) + one, zero), splat(float32(planes.width + 1)))
        whole = floor(place)
        gain = load(table, GAIN + k * LANES)
        steps = load(table, STEP + k * LANES)
        start = smallest(whole)
        right = (place - whole) * gain
        starts[k] = (plane + k) * rows * planes.pitch + np.int64(start)
        store(table, PLACE + k * LANES, whole - splat(start))
        store(table, GAIN + k * LANES, gain - right)
        store(table, _RIGHT + k * LANES, right)
        widest = maximum(widest, whole - splat(start))
        min_steps = minimum(min_steps, steps)
        max_steps = maximum(max_steps, steps)
    if planar:
        min_step = max_step = float32(1)
    else:
        min_step = max(smallest(min_steps), float32(0))
        max_step = largest(max_steps)

    # Interpolate across the rows that the samples touch: `first` to `end`, and if mirrored their image below.
    inner = samples // 2 + pair if mirrored else 2 * pair
    outer = min(inner + (PAIRS if mirrored else 2 * PAIRS), samples)
    lowest, _ = _rows_reached(centre_row, float32(inner) - centre_sample, min_step, max_step)
    _, highest = _rows_reached(centre_row, float32(outer - 1) - centre_sample, min_step, max_step)
    first = np.int64(min(max(lowest - _SLACK, float32(0)), float32(rows)))
    end = np.int64(min(max(highest + _SLACK + float32(2), float32(0)), float32(rows)))
    are_apart = mirrored and 2 * first > rows
    reach = np.int64(largest(widest))
    for side in range(1 + are_apart):  # written as a sum, this loop is unrolled
        if side or not mirrored:
            begin, stop = first, end
        elif are_apart:
            begin, stop = rows - end, rows - first
        else:
            begin, stop = rows - end, end
        # Each call is compiled for its own constant.
        if reach < LANES - 1:
            _read_rows(planes, scratch, begin, stop, reach, _NEAR)
        elif reach < _SPAN:
            _read_rows(planes, scratch, begin, stop, reach, _FAR)
        else:
            _read_rows(planes, scratch, begin, stop, reach, _SEVERAL)

    if not mirrored:
        for sample in range(inner, outer):
            _add_sample(
                scratch,
                rows,
                centre_row,
                float32(sample) - centre_sample,
                min_step,
                max_step,
                totals,
                at + sample * LANES,
            )
        return

    # Resample along z. A sample is the innermost row that any lane touches, plus as much of each further rise as it
    # passes. Each total is kept as two sums that take turns, so that one addition need not wait for the last.
    for sample in range(inner, outer):
        above = at + sample * LANES
        below = at + (samples - 1 - sample) * LANES
        height = float32(sample) - centre_sample
        row = np.int64(centre_row + height * min_step)
        last_row = np.int64(centre_row + height * max_step)
        if row >= rows:
            break
        up = 2 * LANES * row
        down = 2 * LANES * (rows - 1 - row)
        upper = load(totals, above) + load(sums, up)
        upper_too = load(sums, up + LANES)
        lower = load(totals, below) + load(sums, down)
        lower_too = load(sums, down + LANES)
        while not planar and row <= last_row and row < rows:
            up = (row + 1) * _ROW
            down = (rows - 1 - row) * _ROW
            origin = splat(centre_row - float32(row))
            for k in range(0, _ROW, LANES):
                passed = minimum(maximum(origin + splat(height) * load(table, STEP + k), zero), one)
                upper, upper_too = upper_too, upper + load(rises, up + k) * passed
                lower, lower_too = lower_too, lower - load(rises, down + k) * passed
            row += 1
        store(totals, above, upper + upper_too)
        store(totals, below, lower + lower_too)


@inline
def _rows_reached(centre_row: float32, height: float32, min_step: float32, max_step: float32) -> tuple[Any, Any]:
    """The lowest and highest place of a sample among the rows, in any lane."""
    near = centre_row + height * min_step
    far = centre_row + height * max_step
    return min(near, far), max(near, far)


@inline
def _add_sample(
    scratch: Scratch,
    rows: int,
    centre_row: float32,
    height: float32,
    min_step: float32,
    max_step: float32,
    totals: np.ndarray,
    at: int,
) -> None:
    """Resample along z as :func:`add_strip` does, for a sample that has no mirror image."""
    lowest, highest = _rows_reached(centre_row, height, min_step, max_step)
    if highest <= -1 or lowest >= rows:
        return
    first_row = np.int64(max(lowest + float32(1), float32(0))) - 1
    last_row = np.int64(min(highest + float32(1), float32(rows))) - 1
    total = load(totals, at)
    if first_row >= 0:
        total = total + load(scratch.sums, 2 * LANES * first_row) + load(scratch.sums, 2 * LANES * first_row + LANES)
    for row in range(first_row, last_row + 1):
        origin = splat(centre_row - float32(row))
        for k in range(0, _ROW, LANES):
            above_row = origin + splat(height) * load(scratch.table, STEP + k)
            passed = minimum(maximum(above_row, splat(float32(0))), splat(float32(1)))
            total = total + load(scratch.rises, (row + 1) * _ROW + k) * passed
    store(totals, at, total)


@inline
def _read_rows(planes: Planes, scratch: Scratch, begin: int, stop: int, reach: int, spread: int) -> None:
    """Fill ``rises`` and ``sums`` for some rows, as if those before and after were empty."""
    rises = scratch.rises
    sums = scratch.sums
    for half in range(2):  # four planes fit the registers
        k = 4 * half
        terms = _term(scratch, k), _term(scratch, k + 1), _term(scratch, k + 2), _term(scratch, k + 3)
        a = b = c = d = splat(float32(0))  # each plane's value in the latest row
        for row in range(begin, stop):
            offset = row * planes.pitch
            to = row * _ROW + k * LANES
            a = _read(planes.flat, offset, terms[0], reach, spread, a, rises, to)
            b = _read(planes.flat, offset, terms[1], reach, spread, b, rises, to + LANES)
            c = _read(planes.flat, offset, terms[2], reach, spread, c, rises, to + 2 * LANES)
            d = _read(planes.flat, offset, terms[3], reach, spread, d, rises, to + 3 * LANES)
            store(sums, (2 * row + half) * LANES, (a + b) + (c + d))
        for n, value in enumerate((a, b, c, d)):
            store(rises, stop * _ROW + (k + n) * LANES, splat(float32(0)) - value)


@inline
def _term(scratch: Scratch, k: int) -> tuple[int, Any, Any, Any]:
    """A plane's start, its lanes' offsets from there, and the weights of their left and right neighbours."""
    table = scratch.table
    at = k * LANES
    return scratch.starts[k], load(table, PLACE + at), load(table, GAIN + at), load(table, _RIGHT + at)


@inline
def _read(
    flat: np.ndarray, offset: int, term: Any, reach: int, spread: int, before: Any, rises: np.ndarray, to: int
) -> Any:
    """One row of one plane, interpolated across. Its rise from ``before`` is stored."""
    start, place, left, right = term
    near = load(flat, start + offset)
    if spread == _NEAR:
        value = pick_near(near, place, 0) * left + pick_near(near, place, 1) * right
    else:
        far = load(flat, start + offset + LANES)
        value = pick(near, far, place, 0) * left + pick(near, far, place, 1) * right
    if spread == _SEVERAL:
        for shift in range(_SPAN, reach + 1, _SPAN):
            near = load(flat, start + offset + shift)
            far = load(flat, start + offset + shift + LANES)
            place = place - splat(float32(_SPAN))
            in_this_span = pick(near, far, place, 0) * left + pick(near, far, place, 1) * right
            value = unless_negative(place, in_this_span, value)
    store(rises, to, value - before)
    return value
