"""Minimising a penalised, weighted sum of squares, by ordered subsets of the views."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctsim.geometry import ConeBeam, Shape
from ctsim.iterative.penalty import Penalty
from ctsim.operators.interface import operator
from ctsim.operators.linear import LinearOperator
from ctsim.operators.quarter_turns import has_quarter_turns, quarter_turn_operator
from ctsim.scan import Spacing

RELAXATION = 1.999
PENALTY_STEPS = 8  # for each subset. They cost far less than its projection
MIN_RHO_PER_SUBSET = 0.002  # below this the steps are so long that subsets pull the image about


@dataclass(frozen=True, eq=False)
class Subset:
    """Some views, with their projector."""

    project: LinearOperator
    sinogram: np.ndarray
    weights: np.ndarray

    def gradient(self, mu: np.ndarray) -> np.ndarray:
        """That of half the weighted sum of squared residuals."""
        residual = self.project(mu)
        residual -= self.sinogram
        residual *= self.weights
        return self.project.T(residual)


def make_subsets(
    sinogram: np.ndarray,
    weights: np.ndarray,
    geometry: ConeBeam,
    grid: Shape,
    spacing_mm: Spacing,
    count: int,
    planar: bool,
    device: str | None,
) -> list[Subset]:
    """Deal the views out by angle, and order the subsets so that each is far from the one before."""
    by_angle = np.argsort(geometry.angles_rad % (2 * np.pi), kind="stable")
    golden_order = np.argsort(np.arange(count) * (math.sqrt(5) - 1) / 2 % 1)
    subsets = []
    for first in golden_order:
        views = by_angle[first::count]
        beam = geometry.with_views(views)
        if planar and has_quarter_turns(beam, grid, spacing_mm):
            project = quarter_turn_operator(beam, grid, spacing_mm, device)
        else:
            project = operator(beam, grid, spacing_mm, planar=planar, device=device)
        subsets.append(Subset(project, sinogram.take(views, axis=1), weights.take(views, axis=1)))
    return subsets


def minimise(
    subsets: list[Subset], penalty: Penalty, start: np.ndarray, passes: int, tick: Callable[[], object] = lambda: None
) -> np.ndarray:
    """Approach the image of no negative values at which ½ Σ w·(A·mu - y)² plus the penalty is least.

    With one subset it converges. With more it comes close much sooner, and then circles the minimum.

    Nien and Fessler, "Relaxed linearized algorithms for faster X-ray CT image reconstruction", IEEE Transactions on
    Medical Imaging, 2016. ``rho``, ``g`` and ``h`` are their symbols.
    """
    count = len(subsets)
    data_curvature = _data_curvature(subsets)
    mu = np.maximum(start, 0, dtype=np.float32)
    g = count * subsets[-1].gradient(mu)
    h = data_curvature * mu - g
    rho = 1.0
    for step in range(passes * count):
        stiffness = rho * data_curvature
        pull = rho * h - (1 - rho) * g
        mu = penalty.denoised(mu, stiffness, pull, PENALTY_STEPS)

        gradient = subsets[step % count].gradient(mu)
        gradient *= count
        g += rho * RELAXATION / (rho + 1) * (gradient - g)
        h += RELAXATION * (data_curvature * mu - gradient - h)
        angle = math.pi / (RELAXATION * (step + 2))
        rho = max(angle * math.sqrt(1 - (angle / 2) ** 2), MIN_RHO_PER_SUBSET * count)
        tick()
    return mu


def _data_curvature(subsets: list[Subset]) -> np.ndarray:
    """AᵀWA·1, a diagonal that is no less than AᵀWA. It is kept above zero where no ray passes."""
    ones = np.ones(subsets[0].project.input_shape, np.float32)
    total = np.zeros_like(ones)
    for subset in subsets:
        total += subset.project.T(subset.weights * subset.project(ones))
    return np.maximum(total, 1e-9 * total.max(), out=total)
