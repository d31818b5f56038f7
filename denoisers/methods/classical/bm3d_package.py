"""BM3D by its authors' package, which is licensed for non-commercial use only.

Mäkinen, Azzari and Foi, "Collaborative filtering of correlated noise: exact transform-domain variance for improved
shrinkage and patch matching", IEEE Transactions on Image Processing 29, 2020.
"""

import importlib.util
from typing import ClassVar

import numpy as np

from ctsim.support.errors import InputError
from denoisers.interface import Context
from denoisers.methods.noise_level import NoiseScaled
from denoisers.methods.tuning import geometric_steps

STRENGTHS = geometric_steps(0.5, 4, 16)
MIN_SIDE = 32  # tiny images crash the package


class BM3D(NoiseScaled):
    """Both stages for correlated noise, with the noise's size times a tuned factor."""

    slowness = 30  # against a typical method, so that its jobs start early
    GRID: ClassVar = {"strength": STRENGTHS}
    TRIAL_SHARE = 0.5
    TRIAL_SIDE = 128

    def __init__(self) -> None:
        if importlib.util.find_spec("bm3d") is None:
            raise InputError("the bm3d package is not installed; it has no binaries for Arm Linux. Use bm3d-fast")
        super().__init__()

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Filter one image."""
        texture = self.texture(context.spacing_mm)
        noise_sd = texture.sd_hu(hu) * self.settings["strength"]
        if noise_sd == 0:
            return hu
        height, width = hu.shape
        padded = np.pad(hu, [(0, max(0, MIN_SIDE - height)), (0, max(0, MIN_SIDE - width))], "symmetric")
        power = noise_sd**2 * texture.unit_spectrum(padded.shape)
        return run_package(padded, power)[:height, :width]


def run_package(image: np.ndarray, power: np.ndarray | float, threads: int = 1) -> np.ndarray:
    """Call the package. ``power`` is the noise's variance, or its spectrum on the FFT grid averaging to that.

    More than one thread makes the result vary from run to run.
    """
    import bm3d

    vars(np).setdefault("trapz", np.trapezoid)  # the package calls it, and NumPy 2.4 dropped it
    profile = bm3d.BM3DProfile()
    profile.num_threads = threads
    # It takes white noise as a standard deviation, and a spectrum without the FFT's normalisation.
    noise = np.sqrt(power) if np.ndim(power) == 0 else power * image.size
    return bm3d.bm3d(image, noise, profile).astype(np.float32)
