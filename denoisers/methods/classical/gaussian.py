"""A Gaussian blur."""

from pathlib import Path
from typing import ClassVar

import cv2
import numpy as np

from denoisers.interface import Context
from denoisers.methods.noise_level import NoiseScaled
from denoisers.methods.tuning import geometric_steps

USUAL_NOISE_HU = 30.0


def blur(image: np.ndarray, sigma_mm: float, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """Blur a 2-D image in its plane."""
    return cv2.GaussianBlur(image, (0, 0), sigmaX=sigma_mm / spacing_mm[-1], sigmaY=sigma_mm / spacing_mm[-2])


class Gaussian(NoiseScaled):
    """The width follows each image's noise, so that one tuning suits a quiet head and a noisy abdomen."""

    # The width at USUAL_NOISE_HU, and the power of the noise by which it grows
    GRID: ClassVar = {"sigma_pixels": geometric_steps(0.25, 4, 33), "growth": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]}
    TRIAL_SHARE = 4.0
    TRIAL_SIDE = 512

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Blur."""
        relative_noise = self.texture(context.spacing_mm).sd_hu(hu) / USUAL_NOISE_HU
        sigma_pixels = self.settings["sigma_pixels"] * relative_noise ** self.settings["growth"]
        return blur(hu, sigma_pixels, spacing_mm=(1, 1)) if sigma_pixels > 0 else hu

    def load(self, folder: Path) -> None:
        """Read the settings. The first release's width was fixed."""
        super().load(folder)
        self.settings.setdefault("growth", 0.0)
