"""Huber's penalty on the differences between neighbouring voxels."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy import float32

from ctsim.scan import Spacing
from ctsim.support.jit import compiled
from ctsim.support.threads import thread_map


@dataclass(frozen=True, kw_only=True)
class Penalty:
    """``weight`` times the sum over pairs of neighbours of ψ(their difference) / their distance in pixels.

    ψ(t) is t²/2 up to ``edge_per_mm``, and linear beyond, so that it smooths noise and spares edges. A voxel has eight
    neighbours in its slice and, unless slices are ``planar`` images of their own, one on each side.
    """

    weight: float
    edge_per_mm: float
    spacing_mm: Spacing
    planar: bool

    def denoised(self, mu: np.ndarray, stiffness: np.ndarray, pull: np.ndarray, steps: int) -> np.ndarray:
        """Go from ``mu`` towards the image of no negative values that minimises Σ (stiffness·μ²/2 - pull·μ) plus this.

        Each step goes to the bottom of a separable paraboloid that touches that sum from above.
        """
        offsets = [(0, dy, dx) for dy, dx in itertools.product((-1, 0, 1), repeat=2) if dy or dx]
        if not self.planar:
            offsets += [(-1, 0, 0), (1, 0, 0)]
        pixel_mm = math.sqrt(self.spacing_mm[1] * self.spacing_mm[2])
        distances = np.linalg.norm(np.multiply(offsets, self.spacing_mm), axis=1) / pixel_mm
        weights = (self.weight / distances).astype(float32)
        edge = float32(self.edge_per_mm)
        neighbours = np.array(offsets)
        for _ in range(steps):
            before = mu
            mu = np.empty_like(before)
            step = functools.partial(_step_slice, before, stiffness, pull, neighbours, weights, edge, mu)
            thread_map(step, range(len(mu)))
        return mu


@compiled
def _step_slice(
    mu: np.ndarray,
    stiffness: np.ndarray,
    pull: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    edge: float32,
    result: np.ndarray,
    z: int,
) -> None:
    nz, ny, nx = mu.shape
    gradient = np.empty(nx, float32)
    curvature = np.empty(nx, float32)
    for y in range(ny):
        for x in range(nx):
            gradient[x] = stiffness[z, y, x] * mu[z, y, x] - pull[z, y, x]
            curvature[x] = stiffness[z, y, x]
        for n in range(len(offsets)):
            dz, dy, dx = offsets[n, 0], offsets[n, 1], offsets[n, 2]
            if not (0 <= z + dz < nz and 0 <= y + dy < ny):
                continue
            first = max(0, -dx)
            end = nx - max(0, dx)
            own = mu[z, y, first:end]
            other = mu[z + dz, y + dy, first + dx : end + dx]
            slopes = gradient[first:end]
            bends = curvature[first:end]
            full = weights[n] * edge
            for x in range(len(own)):
                difference = own[x] - other[x]
                spring = full / max(abs(difference), edge)
                slopes[x] += spring * difference
                bends[x] += spring + spring
        for x in range(nx):
            result[z, y, x] = max(mu[z, y, x] - gradient[x] / curvature[x], float32(0))
