"""The step that projection and backprojection share: mix two columns, resample along z, and add up.

A *column* is a line along z of the volume or the detector. Columns lie end to end in one flat array, with enough
zeros between them that a read past either end finds nothing, so the inner loop needs no bounds.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsim.lanes import (
    LANES,
    floor,
    fraction,
    gather,
    lane_numbers,
    load,
    maximum,
    minimum,
    move_offsets,
    pick,
    pick_near,
    splat,
    store,
)
from ctsim.threads import inline, kernel

STRIP = 32  # terms summed in a register at a time
NEAR_REACH = LANES - 2.01  # if the samples span no more than this, all their neighbours lie in one vector
FAR_REACH = 2 * LANES - 2.01  # and up to this, in two
# How a column is sampled: through a window that slides along it; from two registers that hold all of it, with reads
# past either end wrapping around to the zeros behind it; or not at all, because its values are separate images.
SLIDING, WHOLE, PLANAR = range(3)
_SHORT, _LONG, _NEAR, _FAR, _GATHER = range(5)
# The rows of a strip's table, which holds one entry for each term.
LEFT, RIGHT, STEP, START = (row * STRIP for row in range(4))
F = np.float32


@dataclass(frozen=True)
class Layout:
    """How columns of ``length`` values are laid out."""

    length: int
    stride: int  # from one column to the next
    span: int  # the furthest that one vector of samples reads; also the margin at both ends of the array
    mode: int  # SLIDING, WHOLE or PLANAR

    @classmethod
    def plan(cls, length: int, samples: int, widest_step: float, planar: bool) -> "Layout":
        """A layout for taking ``samples`` values about each column's centre, at most ``widest_step`` apart."""
        if planar:
            return cls(length, whole_vectors(length), LANES, PLANAR)
        span = max(2 * LANES, math.ceil(widest_step * LANES) + 2)
        overhang = max(0.0, (samples - 1) * widest_step - (length - 1)) / 2
        if length + overhang + 1 < 2 * LANES:
            return cls(length, whole_vectors(length), LANES, WHOLE)
        gap = min(math.ceil(widest_step * LANES) + 2, math.ceil(overhang) + 1)
        return cls(length, length + gap, whole_vectors(span), SLIDING)

    def allocate(self, columns: int) -> np.ndarray:
        """Zeros for that many columns."""
        size = columns * self.stride + 4 * self.span
        if size >= 2**31:
            raise MemoryError("the CPU kernels address at most 2^31 values at a time")
        return aligned_zeros(size)


def whole_vectors(count: int) -> int:
    """``count`` rounded up to a multiple of the vector length."""
    return -(-count // LANES) * LANES


def strip_scratch() -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the table of one strip."""
    return aligned_zeros(2 * STRIP).view(np.int32), aligned_zeros(4 * STRIP)


def aligned_zeros(size: int) -> np.ndarray:
    """Float32 zeros that start on a cache line."""
    memory = np.zeros(size + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size]


@kernel
def pack(planes: np.ndarray, flat: np.ndarray, first: int, line_stride: int, stride: int) -> None:
    """Copy ``planes[z, line, i]`` to ``flat[first + line·line_stride + i·stride + z]``."""
    depth, lines, count = planes.shape
    for line in range(lines):
        for block in range(0, depth, 8):
            for i in range(count):
                at = first + line * line_stride + i * stride
                for z in range(block, min(block + 8, depth)):
                    flat[np.uintp(at + z)] = planes[z, line, i]


@inline
def add_strip(
    source: np.ndarray,
    length: int,
    neighbour: int,
    offsets: np.ndarray,
    table: np.ndarray,
    terms: int,
    widest: float,
    samples: int,
    mode: int,
    total: np.ndarray,
    at: int,
) -> None:
    """Add a strip of terms to the ``samples`` values from ``total[at]``.

    Term ``k`` is ``LEFT[k]`` times the column at ``offsets[k]`` plus ``RIGHT[k]`` times the one ``neighbour``
    further on, sampled ``STEP[k]`` apart about its centre; no step is above ``widest``. The second half of
    ``offsets`` is scratch space.
    """
    numbers, centre = lane_numbers(), F((length - 1) / 2)
    for first in range(0, samples, LANES):
        result = load(total, at + first)
        if mode == PLANAR:
            for k in range(np.uintp(terms)):
                left = offsets[k] + first
                mixed = load(source, left) * splat(table[np.uintp(LEFT) + k])
                result = result + (mixed + load(source, left + neighbour) * splat(table[np.uintp(RIGHT) + k]))
            store(total, at + first, result)
            continue
        if mode == WHOLE:
            middle, heights = splat(centre + F(2 * LANES)), numbers + splat(F(first) - F(samples - 1) / F(2))
            if length <= LANES:
                result = _add_terms(source, neighbour, offsets, table, terms, middle, heights, result, _SHORT)
            else:
                result = _add_terms(source, neighbour, offsets, table, terms, middle, heights, result, _LONG)
            store(total, at + first, result)
            continue
        for part in range(0, STRIP, LANES):
            steps = load(table, STEP + part)
            start = splat(centre) + splat(F(first) - F(samples - 1) / F(2)) * steps
            start = minimum(maximum(start, splat(F(-1)) - steps * splat(F(LANES - 1))), splat(F(length)))
            store(table, START + part, start - floor(start))
            move_offsets(offsets, part, STRIP + part, floor(start))
        # Lanes past the last sample may pick anything, so a short last vector fits a narrower window.
        reach = widest * F(min(LANES, samples - first) - 1)
        if reach <= NEAR_REACH:
            result = _add_terms(source, neighbour, offsets, table, terms, numbers, numbers, result, _NEAR)
        elif reach <= FAR_REACH:
            result = _add_terms(source, neighbour, offsets, table, terms, numbers, numbers, result, _FAR)
        else:
            result = _add_terms(source, neighbour, offsets, table, terms, numbers, numbers, result, _GATHER)
        store(total, at + first, result)


@inline
def _add_terms(
    source: np.ndarray,
    neighbour: int,
    offsets: np.ndarray,
    table: np.ndarray,
    terms: int,
    middle: Any,
    heights: Any,
    result: Any,
    window: int,
) -> Any:
    """The inner loop, compiled once for each kind of ``window``. ``middle`` serves only whole columns."""
    slopes, sliding = splat(F(0)), window >= _NEAR
    for k in range(np.uintp(terms)):
        left = np.intp(offsets[np.uintp(STRIP * sliding) + k])
        right = left + neighbour
        a, b = splat(table[np.uintp(LEFT) + k]), splat(table[np.uintp(RIGHT) + k])
        position = (splat(table[np.uintp(START) + k]) if sliding else middle) + heights * splat(
            table[np.uintp(STEP) + k]
        )
        if window == _GATHER:
            below = gather(source, left, position) * a + gather(source, right, position) * b
            above = gather(source, left + 1, position) * a + gather(source, right + 1, position) * b
        else:
            low = load(source, left) * a + load(source, right) * b
            if window == _NEAR:
                below, above = pick_near(low, position, 0), pick_near(low, position, 1)
            else:
                high = (
                    splat(F(0))
                    if window == _SHORT
                    else load(source, left + LANES) * a + load(source, right + LANES) * b
                )
                below, above = pick(low, high, position, 0), pick(low, high, position, 1)
        result, slopes = result + below, slopes + (above - below) * fraction(position)
    return result + slopes
