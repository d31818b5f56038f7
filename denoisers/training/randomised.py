"""Training patches with randomised dose, kernel, pixel size and anatomy."""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy.fft

from denoisers.interface import Example
from denoisers.training.patches import AIR_HU, Patches, middle_channel

NOISE_HU = (3.0, 90.0)  # the range of the made-up noise's standard deviation
NOISELESS = 0.08  # the share of made-up patches that get no noise


class RandomisedPatches(Patches):
    """Patches of the training references, resized and repainted, under noise of any level and texture.

    ``synthetic_share`` of them are made so. The others keep the scanner's noise, a little stronger or weaker.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        size: int,
        synthetic_share: float,
        neighbours: bool = False,
        augment: bool = True,
        vessels: bool = False,
    ) -> None:
        super().__init__(examples, size, neighbours, augment, vessels)
        self.synthetic_share = synthetic_share
        frequency_y = np.fft.fftfreq(self.size)[:, None]
        frequency_x = np.fft.rfftfreq(self.size)
        self._frequency = np.hypot(frequency_y, frequency_x)  # cycles per pixel
        self._angle = np.arctan2(frequency_y, frequency_x)

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """``(channels, size, size)`` of noisy HU, and ``(1, size, size)`` of its reference."""
        if rng.random() > self.synthetic_share:
            return self._with_scanner_noise(rng)
        return self._with_synthetic_noise(rng)

    def _with_scanner_noise(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        low_dose, clean = self._cut(rng, self.size)
        gain = np.float32(np.exp(rng.normal(0, 0.15)))
        offset_hu = np.float32(rng.normal(0, 10))
        # Neighbouring slices have anatomy of their own, so only what differs from their own references is scaled.
        noisy = clean + gain * (low_dose - clean)
        return noisy + offset_hu, middle_channel(clean) + offset_hu

    def _with_synthetic_noise(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        pixel_size_factor = np.exp(rng.uniform(-0.4, 0.5))
        _, reference = self._cut(rng, round(self.size * pixel_size_factor))
        resized = np.stack([self._resized(image) for image in reference])
        clean = self._repaint(rng, resized)
        if rng.random() < NOISELESS:
            noise_hu = 0.0
        else:
            noise_hu = np.exp(rng.uniform(*np.log(NOISE_HU)))
        noisy = clean + np.float32(noise_hu) * self._unit_noise(rng, len(clean))
        return noisy, middle_channel(clean)

    def _resized(self, image: np.ndarray) -> np.ndarray:
        return cv2.resize(np.ascontiguousarray(image), (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def _smooth_field(self, rng: np.random.Generator, knots: int | np.integer) -> np.ndarray:
        """Gaussian values at ``knots`` × ``knots`` points, interpolated over the patch."""
        return self._resized(rng.standard_normal((knots, knots), np.float32))

    def _repaint(self, rng: np.random.Generator, hu: np.ndarray) -> np.ndarray:
        """Add up to two shapes, and texture, to the tissue."""
        added_hu = np.zeros_like(hu[0])
        for _ in range(rng.integers(3)):
            shape = self._shape(rng)
            added_hu += shape * np.float32(rng.normal(0, 45))
        texture = self._smooth_field(rng, rng.integers(6, self.size // 2))
        added_hu += texture * np.float32(rng.uniform(0, 6))
        tissue_share = np.clip((hu - AIR_HU) / 600, 0, 1)
        return hu + added_hu * tissue_share

    def _shape(self, rng: np.random.Generator) -> np.ndarray:
        """Thin lines or blobs, from 0 to 1, with edges of any softness."""
        field = self._smooth_field(rng, rng.integers(3, 12))
        if rng.random() < 0.3:
            inside = np.abs(field) < rng.uniform(0.03, 0.15)
        else:
            inside = field > rng.uniform(0.3, 1.6)
        softness_pixels = rng.uniform(0.6, 2)
        return cv2.GaussianBlur(inside.astype(np.float32), (0, 0), softness_pixels)

    def _unit_noise(self, rng: np.random.Generator, slices: int) -> np.ndarray:
        """Noise for each slice, with a random spectrum and a level that drifts across the patch."""
        power = self._noise_power(rng)
        white = rng.standard_normal((slices, self.size, self.size))
        noise = scipy.fft.irfft2(scipy.fft.rfft2(white) * np.sqrt(power), (self.size, self.size))
        drift = np.exp(0.1 * self._smooth_field(rng, 2))
        return (noise / noise.std() * drift).astype(np.float32)

    def _noise_power(self, rng: np.random.Generator) -> np.ndarray:
        """A ramp under a random reconstruction kernel, with streaks along one direction."""
        ramp = self._frequency + rng.uniform(0, 0.03)
        cutoff = np.exp(rng.uniform(-1.8, -0.2))
        steepness = rng.uniform(1.8, 3)
        apodisation = np.exp(-((self._frequency / cutoff) ** steepness))
        streak_strength = rng.uniform(0, 1.3)
        streak_angle = rng.uniform(0, np.pi)
        streaks = np.exp(streak_strength * np.cos(2 * (self._angle - streak_angle)))
        return ramp * apodisation * streaks
