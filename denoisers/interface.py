"""What a method is handed: a context with each image, and examples and a budget to learn from."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsim.constants import SOFT_TISSUE_WINDOW_HU

if TYPE_CHECKING:
    from torch import nn

    from ctsim.projections import Projections
    from ctsim.reduction.estimate import NoiseModel

HU_PER_UNIT = 200.0  # networks work on HU/200
NEIGHBOURS = 1  # slices on each side
MIN_SQUARED_ERROR = 1e-9  # keeps the PSNR of a perfect image finite

# The projections behind image (frame, slice), and that image's index in their reconstruction.
ProjectionSource = Callable[[int, int], "tuple[Projections, int]"]
MapError = Callable[[Callable[["Example"], np.ndarray]], float]


@dataclass(frozen=True, eq=False, kw_only=True)
class Context:
    """What a method is told about one image. The fields after ``device`` are filled only if it ``needs`` them.

    Attributes:
        spacing_mm: The voxel's size along z, y and x.
        seed: Derived for this image. It is the only randomness that a method should use.
        device: ``"cpu"`` or ``"cuda"``.
        neighbours: ``(3, y, x)`` HU: the slice below, this one, and the slice above.
        series: ``(t, y, x)`` HU: every frame of this slice.
        frame: This image's index in ``series``.
        times_s: The times of the frames of ``series``.
        spectrum: The noise's level and spectrum, estimated from this image.
        projections: For the need ``"sinogram"``, the rotation that this image comes from.
        slice: This image's index in ``projections.reconstruct()``.
        halves: This image in HU, reconstructed from the even and from the odd views.

    >>> Context(spacing_mm=(3.0, 0.7, 0.7), seed=1).neighbours is None
    True
    """

    spacing_mm: tuple[float, float, float]
    seed: int = 0
    device: str = "cpu"
    neighbours: np.ndarray | None = None
    series: np.ndarray | None = None
    frame: int = 0
    times_s: np.ndarray | None = None
    spectrum: "NoiseModel | None" = None
    projections: "Projections | None" = None
    slice: int = 0
    halves: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Stack:
    """Low-dose images ``(t, z, y, x)`` in HU, of which ``slices`` are to be denoised."""

    low_dose: np.ndarray
    spacing_mm: tuple[float, float, float]
    slices: tuple[int, ...]
    times_s: np.ndarray | None = None
    contiguous: bool = True  # False if the slices are unrelated images
    projections: ProjectionSource | None = None

    def around(self, z: int) -> np.ndarray:
        """The indices of a slice and of those on each side. Where there is none, the slice stands in."""
        offsets = np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
        if not self.contiguous:
            offsets = np.zeros_like(offsets)
        return np.clip(z + offsets, 0, self.low_dose.shape[1] - 1)

    def neighbours(self, frame: int, z: int) -> np.ndarray:
        """``(3, y, x)``: a slice between those beside it."""
        return self.low_dose[frame, self.around(z)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Example(Stack):
    """A training or validation subject at one dose. The arrays are read-only.

    Attributes:
        low_dose: ``(t, z, y, x)`` HU. A still image has one frame.
        reference: What a method should recover, in the same shape.
        slices: The indices along z to learn from. The other slices serve as their neighbours.
        spacing_mm: The voxel's size along z, y and x.
        subject: The subject's name.
        dose: A fraction of full dose.
        window: The range of HU in which to tune and select.

    >>> hu = np.zeros((1, 3, 8, 8), np.float32)
    >>> example = Example(low_dose=hu, reference=hu, slices=(1,), spacing_mm=(3, 1, 1), subject="a", dose=0.25)
    >>> [low_dose.shape for low_dose, reference in example.pairs()]
    [(8, 8)]
    """

    reference: np.ndarray
    subject: str
    dose: float
    window: tuple[float, float] = SOFT_TISSUE_WINDOW_HU

    def pairs(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each 2-D image as ``(low_dose, reference)``."""
        for z in self.slices:
            yield from zip(self.low_dose[:, z], self.reference[:, z], strict=True)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What a method may spend on learning.

    Attributes:
        pixels: How many pixels to train on. It is the same for every method.
        seed: For all of the training's random numbers.
        repeat: Which of the trainings from different seeds this is, from 0.
        device: ``"cpu"`` or ``"cuda"``.
        recipe: A protocol's fields of :class:`denoisers.recipe.Recipe`.
        checkpoint: A file that outlives a killed run, from which training may resume.
        progress: To be called with the share done, from 0 to 1.
        map_error: For a filter that is tuned on perfusion series. Given a function that denoises the frames
            ``(t, y, x)`` of a one-slice example, it returns the error of their maps, in per cent.

    >>> Budget(pixels=1_000_000).pixels // (16 * 64 * 64)  # steps of sixteen 64×64 patches
    15
    """

    pixels: int
    seed: int = 0
    repeat: int = 0
    device: str = "cpu"
    recipe: Mapping[str, Any] = field(default_factory=dict)
    checkpoint: Path | None = None
    progress: Callable[[float], None] = lambda share: None
    map_error: MapError | None = None


class NetworkWrapper:
    """The base of the adapter around a torch module, by which it is recognised without importing torch."""

    network: "nn.Module"


def window_psnr(image: np.ndarray, reference: np.ndarray, window: tuple[float, float]) -> float:
    """PSNR in dB inside a window of HU, which tuning and model selection maximise."""
    low, high = window
    error = np.clip(image, low, high) - np.clip(reference, low, high)
    squared_error = max(float(np.mean(error**2)), MIN_SQUARED_ERROR)
    return float(10 * np.log10((high - low) ** 2 / squared_error))
