"""BM3D in numba, for white and correlated noise.

Dabov, Foi, Katkovnik and Egiazarian, "Image denoising by sparse 3-D transform-domain collaborative filtering", IEEE
Transactions on Image Processing 16(8), 2007.
"""

from typing import ClassVar

import numpy as np
import scipy.fft

from denoisers.interface import Context
from denoisers.methods.classical.block_matching import BLOCK, STEP
from denoisers.methods.classical.bm3d_package import STRENGTHS
from denoisers.methods.classical.collaborative import SPECTRUM, Stage, filter_stage
from denoisers.methods.noise_level import NoiseScaled


def _bior15() -> np.ndarray:
    """The periodic three-level spline wavelet transform 1.5, with rows of unit length."""
    low_pass = np.array([3, -3, -22, 22, 128, 128, 22, -22, -3, 3]) / 128
    details: list[np.ndarray] = []
    rows = np.eye(BLOCK)
    while len(rows) > 1:
        details.insert(0, rows[::2] - rows[1::2])
        neighbourhoods = [np.arange(even - 4, even + 6) % len(rows) for even in range(0, len(rows), 2)]
        rows = np.array([low_pass @ rows[neighbourhood] for neighbourhood in neighbourhoods])
    matrix = np.concatenate([rows, *details])
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)


_DCT = scipy.fft.dct(np.eye(BLOCK), axis=0, norm="ortho")
HARD = Stage(_bior15(), group=16, match_limit=30.0, decorrelate=1.5, strength=2.9)
WIENER = Stage(_DCT, group=16, match_limit=20.0, decorrelate=0.0, strength=0.6)


def bm3d(image: np.ndarray, sd: float, spectrum: np.ndarray | None = None) -> np.ndarray:
    """Denoise a 2-D image whose noise has the standard deviation ``sd``.

    ``spectrum`` is the noise's power on a 64×64 FFT grid, in any unit. If it is not given, the noise is white.
    """
    if sd <= 0:
        return image
    spectrum = np.ones((SPECTRUM, SPECTRUM)) if spectrum is None else spectrum / spectrum.mean()
    height, width = image.shape
    in_noise_units = (image / sd).astype(np.float32)
    noisy = np.pad(in_noise_units, [(0, _padding(height)), (0, _padding(width))], "symmetric")
    pilot = filter_stage(noisy, None, spectrum, HARD)
    result = filter_stage(noisy, pilot, spectrum, WIENER)
    return result[:height, :width] * np.float32(sd)


def _padding(side: int) -> int:
    """What a side lacks of one block and a whole number of steps."""
    if side < BLOCK:
        return BLOCK - side
    return (BLOCK - side) % STEP


class FastBM3D(NoiseScaled):
    """Given the noise as ``bm3d`` is, and tuned over the same grid."""

    GRID: ClassVar = {"strength": STRENGTHS}

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Filter one image."""
        texture = self.texture(context.spacing_mm)
        noise_sd = texture.sd_hu(hu) * self.settings["strength"]
        return bm3d(hu, noise_sd, texture.unit_spectrum((SPECTRUM, SPECTRUM)))
