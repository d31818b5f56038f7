"""The weights and ramp filter of FDK (Feldkamp, Davis and Kress, 1984), shared by both back ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.fft

from ctsim.geometry import ConeBeam
from ctsim.operators.redundancy import line_weights
from ctsim.support.errors import InputError, unknown

# Each kernel's factor on the ramp, against frequency as a share of the cut-off. They run from sharp to smooth.
APODISATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "ramp": np.ones_like,
    "shepp-logan": lambda share: np.sinc(share / 2),
    "cosine": lambda share: np.cos(np.pi * share / 2),
    "hann": lambda share: np.cos(np.pi * share / 2) ** 2,
}


@dataclass(frozen=True)
class Kernel:
    """A reconstruction kernel: the ramp filter under an apodisation.

    Args:
        window: The apodisation: ``"ramp"`` for none, ``"shepp-logan"``, ``"cosine"`` or ``"hann"``.
        cutoff_per_mm: The frequency at the axis at which it ends; by default the detector's Nyquist frequency.

    Raises:
        InputError: If the apodisation is unknown, or the cut-off is not positive.

    >>> Kernel("hann", cutoff_per_mm=0.8).gain(np.array([0, 0.4, 0.9]), nyquist_per_mm=1).round(2).tolist()
    [1.0, 0.5, 0.0]
    """

    window: str = "ramp"
    cutoff_per_mm: float | None = None

    def __post_init__(self) -> None:
        if self.window not in APODISATIONS:
            raise unknown("kernel", self.window, APODISATIONS)
        if self.cutoff_per_mm is not None and not 0 < self.cutoff_per_mm < math.inf:
            raise InputError(f"the kernel's cut-off must be positive, not {self.cutoff_per_mm}")

    def gain(self, frequency_per_mm: np.ndarray, nyquist_per_mm: float) -> np.ndarray:
        """The factor on the ramp at each frequency."""
        share = frequency_per_mm / (self.cutoff_per_mm or nyquist_per_mm)
        return np.where(share <= 1 + 1e-9, APODISATIONS[self.window](share), 0)


@dataclass(frozen=True, eq=False)
class RampFilter:
    """Everything that FDK does before backprojection. The arrays may be NumPy's or torch's."""

    cosine: Any  # (rows, 1, columns)
    redundancy: Any  # (views, columns); None if all rays count alike
    response: Any  # over the real FFT of a zero-padded row
    length: int  # of a zero-padded row

    def weigh(self, sinogram: Any, views: slice) -> Any:
        """Some views of a ``(rows, views, columns)`` sinogram, ready to be convolved."""
        weighted = sinogram[:, views] * self.cosine
        if self.redundancy is not None:
            weighted *= self.redundancy[views]
        return weighted

    def for_views(self, views: slice) -> "RampFilter":
        """The filter of ``sinogram[:, views]``."""
        return self if self.redundancy is None else replace(self, redundancy=self.redundancy[views])


def margins(geometry: ConeBeam) -> tuple[int, int]:
    """The empty columns before and after that centre an offset detector. The filter's tails reach into them."""
    offset = geometry.detector_offset_mm[1] / geometry.detector_pixel_mm[1]
    columns = math.ceil(2 * abs(offset))
    return (columns, 0) if offset > 0 else (0, columns)


def ramp_filter(geometry: ConeBeam, kernel: Kernel, planar: bool) -> RampFilter:
    """The filter whose output, backprojected with the weight (SOD/L)², is attenuation in 1/mm.

    It takes a sinogram that has its :func:`margins`.
    """
    weights = line_weights(geometry)
    before, after = margins(geometry)
    centred = geometry.widened(before, after)
    cosine = geometry.source_detector_mm / centred.ray_lengths_mm(planar)

    length = 2 * scipy.fft.next_fast_len(centred.detector_shape[1], real=True)
    pitch = geometry.detector_pixel_mm[1] / geometry.magnification
    apodisation = kernel.gain(np.fft.rfftfreq(length, pitch), 0.5 / pitch)
    response = _ramp_spectrum(length) * apodisation / pitch

    if np.ptp(weights) == 0:
        redundancy = None
        response *= weights[0, 0]
    else:
        redundancy = np.pad(weights, ((0, 0), (before, after))).astype(np.float32)
    return RampFilter(cosine.astype(np.float32), redundancy, response.astype(np.float32), length)


def _ramp_spectrum(length: int) -> np.ndarray:
    """The ramp, sampled in space and not in frequency. That keeps its mean right, and so the HU of water."""
    lag = np.minimum(np.arange(length), length - np.arange(length))
    taps = np.where(lag % 2 == 1, -1 / (np.pi * np.maximum(lag, 1)) ** 2, 0)
    taps[0] = 0.25
    return np.fft.rfft(taps).real
