"""A faster projector for a lone square image.

With one slice, the kernels spend most of their time on where rays go. But a view a quarter turn later sees the image as
this view sees it turned back. So four turns of the image can share a quarter of the views, and all that work.
"""

from dataclasses import replace

import numpy as np

from ctsim.geometry import ConeBeam, Shape
from ctsim.operators.backends import to_host
from ctsim.operators.interface import operator
from ctsim.operators.linear import LinearOperator
from ctsim.scan import Spacing

TURNS = 4


def has_quarter_turns(geometry: ConeBeam, grid: Shape, spacing_mm: Spacing) -> bool:
    """Whether this is one square image, and each quarter of the views repeats the one before a quarter turn later."""
    if grid[0] != 1 or grid[1] != grid[2] or spacing_mm[1] != spacing_mm[2] or geometry.views % TURNS:
        return False
    quarters = geometry.angles_rad.reshape(TURNS, -1)
    return bool(np.allclose(np.diff(quarters, axis=0), np.pi / 2, rtol=0, atol=1e-7))


def quarter_turn_operator(geometry: ConeBeam, grid: Shape, spacing_mm: Spacing, device: str | None) -> LinearOperator:
    """The planar :func:`ctsim.operator`, for arrays, of a beam and grid that :func:`has_quarter_turns`."""
    first_quarter = geometry.with_views(slice(0, geometry.views // TURNS))
    shared = operator(first_quarter, (TURNS, *grid[1:]), spacing_mm, planar=True, device=device)
    sinogram_shape = (1, *geometry.sinogram_shape[1:])

    def project(mu: np.ndarray) -> np.ndarray:
        turned = np.stack([np.rot90(mu[0], turns) for turns in range(TURNS)])
        return shared.forward(turned).reshape(sinogram_shape)

    def project_transposed(sinogram: np.ndarray) -> np.ndarray:
        turned = to_host(shared.backward(sinogram.reshape(shared.output_shape)))
        return np.sum([np.rot90(image, -turns) for turns, image in enumerate(turned)], axis=0)[None]

    return replace(
        shared,
        input_shape=grid,
        output_shape=sinogram_shape,
        forward=project,
        backward=project_transposed,
        is_stackable=False,
    )
