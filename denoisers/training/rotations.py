"""Whole rotations as batches, for a module that needs the sinogram. Rays cross the body, so no patch will do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from denoisers.interface import Example

if TYPE_CHECKING:
    from ctsim.projections import Projections


class Rotations:
    """Draws one rotation at a time.

    Attributes:
        pixels: How many pixels of images a rotation gives, on average.
    """

    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = examples
        self.pixels = round(np.mean([_rotation(example, 0, example.slices[0])[1].size for example in examples]))

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, "Projections"]:
        """``(slices, 1, y, x)`` of low-dose HU, the same of their references, and the projections behind them."""
        example = self._examples[int(rng.integers(len(self._examples)))]
        frame = int(rng.integers(len(example.low_dose)))
        return _rotation(example, frame, example.slices[rng.integers(len(example.slices))])


def _rotation(example: Example, frame: int, z: int) -> tuple[np.ndarray, np.ndarray, "Projections"]:
    assert example.projections
    projections, index = example.projections(frame, z)
    slices = slice(z - index, z - index + projections.shape[0])
    return example.low_dose[frame, slices, None], example.reference[frame, slices, None], projections
