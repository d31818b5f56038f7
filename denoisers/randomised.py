"""Training patches with randomised dose, kernel, pixel size and anatomy."""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy.fft

from denoisers.interface import Example
from denoisers.sampling import Patches

NOISE_HU = (3.0, 90.0)
NOISELESS = 0.08


class RandomisedPatches(Patches):
    """Patches of the training references, resized and repainted, under noise of any level and texture."""

    def __init__(self, examples: Sequence[Example], size: int, synthetic_share: float) -> None:
        super().__init__(examples, size)
        self.synthetic_share = synthetic_share
        fy, fx = np.fft.fftfreq(self.size)[:, None], np.fft.rfftfreq(self.size)
        self._radius, self._angle = np.hypot(fy, fx), np.arctan2(fy, fx)

    def draw(self, rng: np.random.Generator, size: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """``(1, size, size)`` of noisy HU, and of its reference."""
        if rng.random() > self.synthetic_share:
            low, reference = super().draw(rng)
            gain, offset = np.float32(np.exp(rng.normal(0, 0.15))), np.float32(rng.normal(0, 10))
            return reference + gain * (low - reference) + offset, reference + offset
        reference = super().draw(rng, round(self.size * np.exp(rng.uniform(-0.4, 0.5))))[1][0]
        reference = self._repaint(
            rng, cv2.resize(np.ascontiguousarray(reference), (self.size,) * 2, interpolation=cv2.INTER_CUBIC)
        )
        level = 0 if rng.random() < NOISELESS else np.exp(rng.uniform(*np.log(NOISE_HU)))
        return (reference + np.float32(level) * self._noise(rng))[None], reference[None]

    def _field(self, rng: np.random.Generator, knots: int | np.integer) -> np.ndarray:
        return cv2.resize(
            rng.standard_normal((knots, knots), np.float32), (self.size,) * 2, interpolation=cv2.INTER_CUBIC
        )

    def _repaint(self, rng: np.random.Generator, hu: np.ndarray) -> np.ndarray:
        """Add shapes with edges of any softness, and texture, to the tissue."""
        added = np.zeros_like(hu)
        for _ in range(rng.integers(3)):
            field = self._field(rng, rng.integers(3, 12))
            shape = np.abs(field) < rng.uniform(0.03, 0.15) if rng.random() < 0.3 else field > rng.uniform(0.3, 1.6)
            added += cv2.GaussianBlur(shape.astype(np.float32), (0, 0), rng.uniform(0.6, 2)) * np.float32(
                rng.normal(0, 45)
            )
        added += self._field(rng, rng.integers(6, self.size // 2)) * np.float32(rng.uniform(0, 6))
        return hu + added * np.clip((hu + 900) / 600, 0, 1)

    def _noise(self, rng: np.random.Generator) -> np.ndarray:
        """Noise of unit variance: a ramp under a random kernel, with streaks along one direction."""
        power = (self._radius + rng.uniform(0, 0.03)) * np.exp(
            -((self._radius / np.exp(rng.uniform(-1.8, -0.2))) ** rng.uniform(1.8, 3))
        )
        power *= np.exp(rng.uniform(0, 1.3) * np.cos(2 * (self._angle - rng.uniform(0, np.pi))))
        noise = scipy.fft.irfft2(
            scipy.fft.rfft2(rng.standard_normal((self.size,) * 2)) * np.sqrt(power), (self.size,) * 2
        )
        return (noise / noise.std() * np.exp(0.1 * self._field(rng, 2))).astype(np.float32)
