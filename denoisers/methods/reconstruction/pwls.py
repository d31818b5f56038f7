"""Iterative reconstruction, as scanners use at low dose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import scipy.fft
import xxhash

from ctsim.iterative.pwls import Settings, solve_rotation
from ctsim.measure.spectra import radial_frequency
from ctsim.projections import Projections
from denoisers.interface import Budget, Context, Example
from denoisers.methods.tuning import MIN_CROPS, Tuned, geometric_steps

REMEMBERED_BYTES = 256 << 20  # of reconstructions, for a rotation's other slices and for trials of another blur
BLUR_MARGIN = 16  # pixels


class PWLS(Tuned):
    """Penalised weighted least squares, with weights from the counts and Huber's penalty. See :func:`ctsim.pwls`.

    Its images are sharper than FDK's, which a reference made by FDK counts against it. So ``blur`` is tuned too: the
    power to which the scanner's kernel is applied afterwards.

    Args:
        passes: How often it goes through the views. Three come within about 0.2 dB of the minimum's PSNR.
    """

    needs = ("sinogram",)
    slowness = 20
    GRID: ClassVar = {"strength": geometric_steps(0.25, 4, 9), "blur": [0.0, 0.25, 0.5, 0.75, 1.0]}

    def __init__(self, passes: int = 3) -> None:
        super().__init__()
        self._solver = Settings(passes=passes)
        self._remembered: dict[tuple[str, float], np.ndarray] = {}

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Reconstruct the rotation that this image comes from."""
        assert context.projections
        return self._image(context.projections, context.slice)

    def fit(self, train: Sequence[Example], validation: Sequence[Example], budget: Budget) -> None:
        """Tune on one whole image of each of a few subjects, since a crop would cost as much."""
        if budget.map_error:
            super().fit(train, validation, budget)
            return
        chosen = np.random.default_rng(0).permutation(len(validation))[:MIN_CROPS]
        trials = [_first_image(validation[number]) for number in chosen]
        self.settings["validation_psnr"] = self._maximise(lambda: self._mean_psnr(trials), budget)

    def _denoise_frames(self, trial: Example) -> np.ndarray:
        assert trial.projections
        return np.stack([self._image(*trial.projections(frame, 0)) for frame in range(len(trial.low_dose))])

    def _image(self, scan: Projections, z: int) -> np.ndarray:
        key = (xxhash.xxh3_128_hexdigest(scan.sinogram.tobytes() + repr(scan).encode()), self.settings["strength"])
        if key not in self._remembered:
            if sum(hu.nbytes for hu in self._remembered.values()) > REMEMBERED_BYTES:
                self._remembered.clear()
            self._remembered[key] = solve_rotation(scan, replace(self._solver, strength=self.settings["strength"]))
        return _with_kernel(self._remembered[key][z], scan, self.settings["blur"])


def _first_image(example: Example) -> Example:
    """An example of one frame and one slice."""
    z = example.slices[0]
    source = example.projections
    assert source
    return replace(
        example,
        low_dose=example.low_dose[:1, z : z + 1],
        reference=example.reference[:1, z : z + 1],
        slices=(0,),
        projections=lambda frame, _: source(frame, z),
    )


def _with_kernel(hu: np.ndarray, scan: Projections, power: float) -> np.ndarray:
    """An image under a power of the apodisation with which FDK reconstructs the scan."""
    if not power:
        return hu.copy()
    padded = np.pad(hu, BLUR_MARGIN, "symmetric")
    nyquist_per_mm = 0.5 * scan.geometry.magnification / scan.geometry.detector_pixel_mm[1]
    frequency = radial_frequency(padded.shape, scan.spacing_mm[1:])
    gain = scan.scanner.reconstruction_kernel().gain(frequency, nyquist_per_mm) ** power
    inner = slice(BLUR_MARGIN, -BLUR_MARGIN)
    return scipy.fft.ifft2(scipy.fft.fft2(padded) * gain).real[inner, inner].astype(np.float32)
