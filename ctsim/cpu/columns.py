"""The step that projection and backprojection share: mix two columns, resample along z, and add up.

A *column* is a line along z of the volume or the detector. Columns lie end to end in one flat array, with enough
zeros between them that a read past either end finds nothing, so the inner loop needs no bounds.
"""

import math
from dataclasses import dataclass

import numpy as np

from ctsim.lanes import LANES, fraction, gather, lane_numbers, load, pick, pick_near, splat, store
from ctsim.threads import inline, kernel

STRIP = 32  # terms summed in a register at a time
NEAR_STEP = (LANES - 2) / (LANES - 1) - 1e-3  # up to here, all lanes' neighbours lie in one vector
FAR_STEP = (2 * LANES - 2) / (LANES - 1) - 1e-3  # and up to here, in two
# The rows of a strip's table, which holds one entry for each term.
LEFT, RIGHT, STEP, START = (row * STRIP for row in range(4))
F = np.float32


@dataclass(frozen=True)
class Layout:
    """How columns of ``length`` values are laid out."""

    length: int
    stride: int  # from one column to the next
    span: int  # the furthest that one vector of samples reads; also the margin at both ends of the array

    @classmethod
    def plan(cls, length: int, samples: int, widest_step: float, planar: bool) -> "Layout":
        """A layout for taking ``samples`` values about each column's centre, at most ``widest_step`` apart."""
        if planar:
            return cls(length, whole_vectors(length), LANES)
        span = max(2 * LANES, math.ceil(widest_step * LANES) + 2)
        overhang = max(0.0, (samples - 1) * widest_step - (length - 1)) / 2
        return cls(
            length, length + min(math.ceil(widest_step * LANES) + 2, math.ceil(overhang) + 1), whole_vectors(span)
        )

    def allocate(self, columns: int) -> np.ndarray:
        """Zeros for that many columns."""
        size = columns * self.stride + 4 * self.span
        if size >= 2**31:
            raise MemoryError("the CPU kernels address at most 2^31 values at a time")
        return aligned_zeros(size)


def whole_vectors(count: int) -> int:
    """``count`` rounded up to a multiple of the vector length."""
    return -(-count // LANES) * LANES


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
    planar: bool,
    total: np.ndarray,
    at: int,
) -> None:
    """Add a strip of terms to the ``samples`` values from ``total[at]``.

    Term ``k`` is ``LEFT[k]`` times the column at ``offsets[k]`` plus ``RIGHT[k]`` times the one ``neighbour``
    further on, sampled ``STEP[k]`` apart about its centre; no step is above ``widest``. The second half of
    ``offsets`` is scratch space.
    """
    numbers = lane_numbers()
    for first in range(0, samples, LANES):
        result = load(total, at + first)
        if planar:
            for k in range(np.uintp(terms)):
                left = offsets[k] + first
                mixed = load(source, left) * splat(table[np.uintp(LEFT) + k])
                result = result + (mixed + load(source, left + neighbour) * splat(table[np.uintp(RIGHT) + k]))
            store(total, at + first, result)
            continue
        from_centre, centre = F(first - (samples - 1) / 2), F((length - 1) / 2)
        for k in range(STRIP):
            start = centre + from_centre * table[STEP + k]
            start = min(max(start, -(table[STEP + k] * F(LANES - 1) + F(1))), F(length))
            whole = np.floor(start)
            table[START + k] = start - whole
            offsets[STRIP + k] = offsets[k] + np.int32(whole)
        for k in range(np.uintp(terms)):
            left = np.intp(offsets[np.uintp(STRIP) + k])
            right = left + neighbour
            a, b = splat(table[np.uintp(LEFT) + k]), splat(table[np.uintp(RIGHT) + k])
            position = splat(table[np.uintp(START) + k]) + numbers * splat(table[np.uintp(STEP) + k])
            if widest <= NEAR_STEP:
                window = load(source, left) * a + load(source, right) * b
                below, above = pick_near(window, position, 0), pick_near(window, position, 1)
            elif widest <= FAR_STEP:
                low = load(source, left) * a + load(source, right) * b
                high = load(source, left + LANES) * a + load(source, right + LANES) * b
                below, above = pick(low, high, position, 0), pick(low, high, position, 1)
            else:
                below = gather(source, left, position) * a + gather(source, right, position) * b
                above = gather(source, left + 1, position) * a + gather(source, right + 1, position) * b
            result = result + (below + (above - below) * fraction(position))
        store(total, at + first, result)
