"""The transpose of the step in :mod:`strips`: spread values over a plane, with the weights that would read them.

The values are a view's rays, which are spread over each plane of the volume, or a line of voxels, which are spread over
each view. Either is a *sheet*: ``(samples, length)`` values, with samples along z. Element ``i`` of a sheet, counted
from its origin, meets a plane at the place ``(a + b·i) / (c + d·i)``, where its samples are ``s / (c + d·i)`` rows
apart. These five numbers are a *perspective*.

Vector lanes cannot add into one place at once. So the values are first resampled along z, each in its own lane, and
then every place in the plane gathers the few elements around it, which the inverse of the perspective finds.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from ctsim.operators.cpu.strips import STRIP, Heights, Planes
from ctsim.support.jit import compiled_bare, inline
from ctsim.support.simd import (
    LANES,
    absolute,
    aligned_zeros,
    bits_below,
    floor,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    pick_near,
    smallest,
    splat,
    store,
    unless_negative,
)
from ctsim.support.threads import thread_count, thread_map

PERSPECTIVE_TERMS = 5
CHUNK = 256  # elements of a sheet taken at a time
TASKS_PER_THREAD = 4
BAND = 8  # rows of the planes taken at a time, each with its mirror image
_PITCH = CHUNK + 48  # of a resampled row, with room for loads that run past its end
_BLOCK = (1 + 2 * BAND) * _PITCH  # for each plane of a strip: the elements' places, and then their rows
_NOWHERE = float32(-1e6)  # the place of an element that is not there
_MIN_STEP = float32(1e-4)
_STEPS = 0  # where the table holds a vector of steps for each plane
_GAINS = STRIP * LANES  # and of weights


class Spreading(NamedTuple):
    """Which sheets are spread, and how they meet the planes."""

    spans: np.ndarray  # (n, 3): a sheet's number, and the first and the end of its elements that take part
    perspectives: np.ndarray  # (views, 2, terms): for the volume's first line, and what each further line adds
    sheets_are_views: bool  # or else the planes are
    falloff: int  # an element's weight is 1 / |c + d·i| to this power, 1 or 2
    origin: float  # where in a sheet the element 0 lies
    plane_origin: float  # and in a plane, the place 0
    heights: Heights


class _Scratch(NamedTuple):
    """One thread's working memory."""

    lines: np.ndarray  # the sheet's perspective in each plane of the strip
    table: np.ndarray
    resampled: np.ndarray
    row_starts: np.ndarray  # where in a plane each resampled row belongs
    firsts: np.ndarray  # each place's first element


def spread(sheets: Planes, planes: Planes, count: int, spreading: Spreading) -> None:
    """Add every sheet to each of the first ``count`` planes."""

    def spread_over_strips(first_planes: range) -> None:
        scratch = _Scratch(
            lines=np.zeros((STRIP, PERSPECTIVE_TERMS), float32),
            table=aligned_zeros(2 * STRIP * LANES),
            resampled=aligned_zeros(STRIP * _BLOCK),
            row_starts=np.zeros(2 * BAND, np.int64),
            firsts=aligned_zeros(planes.pitch),
        )
        for plane in first_planes:
            _spread(sheets, planes, plane, min(STRIP, count - plane), spreading, scratch)

    strips = range(0, count, STRIP)
    tasks = min(TASKS_PER_THREAD * thread_count(), len(strips))
    thread_map(spread_over_strips, [strips[task::tasks] for task in range(tasks)])


@compiled_bare
def _spread(sheets: Planes, planes: Planes, plane: int, count: int, spreading: Spreading, scratch: _Scratch) -> None:
    """Add every sheet to ``count`` planes from ``plane`` on."""
    lines, table, resampled, row_starts = scratch.lines, scratch.table, scratch.resampled, scratch.row_starts
    heights = spreading.heights
    for low_row in range(planes.rows // 2 if heights.mirrored else 0, planes.rows, BAND):
        # The band's rows come first, and then their mirror images. A middle row is its own, which is last and left out.
        rows = min(BAND, planes.rows - low_row)
        for row in range(rows):
            row_starts[row] = (low_row + row) * planes.pitch
            row_starts[2 * rows - 1 - row] = (planes.rows - 1 - low_row - row) * planes.pitch
        used_rows = 2 * rows - (2 * low_row + 1 == planes.rows) if heights.mirrored else rows

        for span in range(len(spreading.spans)):
            sheet = spreading.spans[span, 0]
            _fill_perspectives(lines, spreading, sheet, plane, count)
            end = spreading.spans[span, 2]
            for first in range(spreading.spans[span, 1], end, CHUNK):
                length = min(CHUNK, end - first)
                origin = float32(first - spreading.origin)
                source = sheet * sheets.rows * sheets.pitch + 1 + first
                for element in range(0, length + 2, LANES):
                    if _place(lines, origin, element, length, planes.width, spreading.falloff, table, resampled):
                        _resample(sheets, source + element, heights, low_row, rows, table, resampled, element)
                for k in range(count):
                    _gather(scratch, k, origin, length, planes, (plane + k) * planes.rows * planes.pitch, used_rows)


@inline
def _fill_perspectives(lines: np.ndarray, spreading: Spreading, sheet: int, plane: int, count: int) -> None:
    """One sheet's perspective in each plane of a strip, with places counted as :class:`Planes` stores them."""
    terms = spreading.perspectives
    shift = spreading.plane_origin + 1
    for k in range(STRIP):
        other = plane + min(k, count - 1)
        view, line = (sheet, other) if spreading.sheets_are_views else (other, sheet)
        for term in range(PERSPECTIVE_TERMS):
            value = terms[view, 0, term] + line * terms[view, 1, term]
            if term < 2:
                value += shift * (terms[view, 0, term + 2] + line * terms[view, 1, term + 2])
            lines[k, term] = value


@inline
def _place(
    lines: np.ndarray,
    origin: float32,
    element: int,
    length: int,
    width: int,
    falloff: int,
    table: np.ndarray,
    resampled: np.ndarray,
) -> bool:
    """Note where a vector of elements meets each plane, with its steps and weights. False if it misses them all."""
    numbers = lane_numbers() + splat(float32(element))
    spare = splat(float32(length - 1)) - numbers
    i = splat(origin) + minimum(numbers, splat(float32(length - 1)))
    lowest = splat(float32(3e38))
    highest = splat(float32(-3e38))
    for k in range(STRIP):
        inverse = splat(float32(1)) / (splat(lines[k, 2]) + splat(lines[k, 3]) * i)
        place = (splat(lines[k, 0]) + splat(lines[k, 1]) * i) * inverse
        lowest = minimum(lowest, place)
        highest = maximum(highest, place)
        store(resampled, k * _BLOCK + element, unless_negative(spare, place, splat(_NOWHERE)))
        store(resampled, k * _BLOCK + element + LANES, splat(_NOWHERE))
        store(table, _STEPS + k * LANES, splat(lines[k, 4]) * inverse)
        store(table, _GAINS + k * LANES, absolute(inverse) if falloff == 1 else inverse * inverse)
    # What missed keeps its old rows. They reach only the zeros around the plane, which nothing reads.
    return bool(bits_below(splat(float32(0)), highest) & bits_below(lowest, splat(float32(width + 1))))


@inline
def _resample(
    sheets: Planes,
    source: int,
    heights: Heights,
    low_row: int,
    rows: int,
    table: np.ndarray,
    resampled: np.ndarray,
    element: int,
) -> None:
    """Spread a vector of elements along z over a band's rows in each plane, and weight them."""
    last_source = source + (heights.samples - 1) * sheets.pitch
    if heights.planar:
        for row in range(rows):
            upper = load(sheets.flat, source + (low_row + row) * sheets.pitch)
            lower = load(sheets.flat, last_source - (low_row + row) * sheets.pitch)
            for k in range(STRIP):
                _store_pair((upper, lower), table, k, resampled, row, rows, element)
        return

    first_steps = load(table, _STEPS)
    min_steps = max_steps = first_steps
    for k in range(1, STRIP):
        min_steps = minimum(min_steps, load(table, _STEPS + k * LANES))
        max_steps = maximum(max_steps, load(table, _STEPS + k * LANES))
    fewest_per_row = float32(1) / max(largest(max_steps), _MIN_STEP)
    most_per_row = float32(1) / max(smallest(min_steps), _MIN_STEP)
    zero = splat(float32(0))
    for row in range(rows):
        level = heights.level_row - float32(low_row + row)
        below = float32(-1) - level
        above = float32(1) - level
        lowest = heights.level_sample + min(below * fewest_per_row, below * most_per_row)
        highest = heights.level_sample + max(above * fewest_per_row, above * most_per_row)
        first = max(int(lowest + float32(1)), 0)
        end = min(int(highest) + 1, heights.samples)
        for k in range(0, STRIP, 4):  # four planes fit the registers
            a = b = c = d = (zero, zero)
            sample = first
            while sample < end:
                height = splat(float32(sample) - heights.level_sample)
                upper = load(sheets.flat, source + sample * sheets.pitch)
                lower = load(sheets.flat, last_source - sample * sheets.pitch)
                a = _add_pair(a, upper, lower, splat(level) + height * load(table, _STEPS + k * LANES))
                b = _add_pair(b, upper, lower, splat(level) + height * load(table, _STEPS + (k + 1) * LANES))
                c = _add_pair(c, upper, lower, splat(level) + height * load(table, _STEPS + (k + 2) * LANES))
                d = _add_pair(d, upper, lower, splat(level) + height * load(table, _STEPS + (k + 3) * LANES))
                sample += 1
            for n, pair in enumerate((a, b, c, d)):
                _store_pair(pair, table, k + n, resampled, row, rows, element)


@inline
def _tent(distance: Any) -> Any:
    """The weight of linear interpolation."""
    return maximum(splat(float32(1)) - absolute(distance), splat(float32(0)))


@inline
def _add_pair(totals: Any, upper: Any, lower: Any, distance: Any) -> Any:
    """Add a sample to a row that is so far from it, and its mirror image to the row's."""
    weight = _tent(distance)
    return totals[0] + upper * weight, totals[1] + lower * weight


@inline
def _store_pair(pair: Any, table: np.ndarray, k: int, resampled: np.ndarray, row: int, rows: int, element: int) -> None:
    gain = load(table, _GAINS + k * LANES)
    store(resampled, k * _BLOCK + (1 + row) * _PITCH + element, pair[0] * gain)
    store(resampled, k * _BLOCK + (2 * rows - row) * _PITCH + element, pair[1] * gain)


@inline
def _gather(scratch: _Scratch, k: int, origin: float32, length: int, planes: Planes, target: int, rows: int) -> None:
    """Add the resampled elements to the places around theirs, in the strip's plane ``k``."""
    resampled, firsts = scratch.resampled, scratch.firsts
    block = k * _BLOCK
    low = min(resampled[block], resampled[block + length - 1])
    high = max(resampled[block], resampled[block + length - 1])
    if high <= 0 or low >= planes.width + 1:
        return
    place = np.int64(max(low, float32(0))) // LANES * LANES
    end = np.int64(min(high + float32(1), float32(planes.width))) + 1
    taps = _find_firsts(scratch, k, origin, length, place, end)

    # A window is the elements that one vector holds. The lanes' first elements rise or fall, so may need several.
    while place < end:
        ends = firsts[np.uintp(place)], firsts[np.uintp(place + LANES - 1)]
        window = np.int64(min(ends))
        while window <= np.int64(max(ends)):
            offsets = load(firsts, place) - splat(float32(window))
            room = minimum(offsets, splat(float32(LANES - 1)) - offsets)
            places = unless_negative(room, lane_numbers() + splat(float32(place)), splat(-_NOWHERE))
            at = block + window
            stop = block + min(window + taps, length)
            while at < stop:
                # Each call is compiled for its own constant.
                if stop - at == 3:
                    _add_taps(scratch, at, 3, offsets, places, planes.flat, target + place, rows)
                    break
                _add_taps(scratch, at, 2, offsets, places, planes.flat, target + place, rows)
                at += 2
            window += LANES
        place += LANES


@inline
def _find_firsts(scratch: _Scratch, k: int, origin: float32, length: int, first_place: int, end: int) -> int:
    """Note the first element that reaches each of some places, and return how many in a row can reach one."""
    b = scratch.lines[k, 1]
    d = scratch.lines[k, 3]
    a = scratch.lines[k, 0] + b * origin  # so that elements are counted from the chunk's start
    c = scratch.lines[k, 2] + d * origin
    deepest = max(abs(c), abs(c + d * float32(length - 1)))  # where they are closest together
    per_place = deepest * deepest / max(abs(b * c - a * d), float32(1e-20))
    taps = int(min(float32(2) * per_place - float32(1e-3), float32(CHUNK))) + 1

    zero = splat(float32(0))
    start = scratch.resampled[k * _BLOCK]
    stop = scratch.resampled[k * _BLOCK + length - 1]
    direction = splat(float32(1) if stop > start else float32(-1))
    for place in range(first_place, end, LANES):
        firsts = zero
        if taps < length:  # otherwise the line is seen nearly end on, and its perspective has no inverse
            edge = lane_numbers() + splat(float32(place)) - direction
            inside = minimum(maximum(edge, splat(min(start, stop))), splat(max(start, stop)))
            at_edge = (inside * splat(c) - splat(a)) / (splat(b) - inside * splat(d))
            following = minimum(maximum(floor(at_edge) + splat(float32(1)), zero), splat(float32(length - 1)))
            firsts = unless_negative((edge - splat(start)) * direction, following, zero)
        store(scratch.firsts, place, firsts)
    return taps


@inline
def _add_taps(
    scratch: _Scratch, at: int, taps: int, offsets: Any, places: Any, flat: np.ndarray, target: int, rows: int
) -> None:
    """Give each of a vector of places two or three neighbouring elements, in every row."""
    resampled = scratch.resampled
    first = _tent(pick_near(load(resampled, at), offsets, 0) - places)
    second = _tent(pick_near(load(resampled, at + 1), offsets, 0) - places)
    third = _tent(pick_near(load(resampled, at + 2), offsets, 0) - places)
    for row in range(rows):
        at += _PITCH
        to = target + scratch.row_starts[row]
        total = load(flat, to) + pick_near(load(resampled, at), offsets, 0) * first
        total = total + pick_near(load(resampled, at + 1), offsets, 0) * second
        if taps == 3:
            total = total + pick_near(load(resampled, at + 2), offsets, 0) * third
        store(flat, to, total)
