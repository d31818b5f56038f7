"""What model observers look through. Each function gives weights ``(pixels, channels)`` over a round site.

Weights are in mm², so sites on pixels of different sizes give comparable responses.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import scipy.special

from ctsim.measure.edges import distance_mm
from ctsim.measure.spectra import radial_frequency

LAGUERRE_GAUSS_CHANNELS = 10
WIDTH_PER_DIAMETER = 1.5
RING_MM = 0.8
# Dense differences of Gaussians, as in Abbey and Barrett, J Opt Soc Am A 18(3), 2001, over the band that a site holds
DOG_FREQUENCIES_PER_MM = 0.025 * 1.4 ** np.arange(7)
DOG_BANDWIDTH = 1.67
# The eye is most sensitive at 4 cycles a degree. That is this frequency for a 380 mm field shown 305 mm wide at 500 mm.
EYE_PEAK_PER_MM = 0.37
EYE_EXPONENT = 1.3
PADDING = 2  # times a site's side, so that the eye's filter does not wrap around


@dataclass(frozen=True)
class SiteGrid:
    """The square of pixels about a site's centre, of which the inscribed disc is seen."""

    radius_mm: float
    pixel_mm: float

    @property
    def half(self) -> int:
        """Half its side in pixels."""
        return round(self.radius_mm / self.pixel_mm)

    @property
    def distances_mm(self) -> np.ndarray:
        """Each pixel's distance from the centre, flattened."""
        return distance_mm(2 * self.half, self.pixel_mm).ravel()

    def cut(self, images: np.ndarray, y: int, x: int) -> np.ndarray:
        """The flattened square of ``(…, y, x)`` images about the top left corner of pixel ``(y, x)``."""
        square = images[..., y - self.half : y + self.half, x - self.half : x + self.half]
        return square.reshape(*images.shape[:-2], -1)

    def laguerre_gauss(self, diameter_mm: float) -> np.ndarray:
        """Smooth radial channels for a lesion of this size, after Gallas and Barrett, J Opt Soc Am A 20(9), 2003."""
        scaled = 2 * np.pi * (self.distances_mm[:, None] / (WIDTH_PER_DIAMETER * diameter_mm)) ** 2
        return self._seen(np.exp(-scaled / 2) * scipy.special.eval_laguerre(np.arange(LAGUERRE_GAUSS_CHANNELS), scaled))

    def rings(self) -> np.ndarray:
        """Narrow rings, from which any radial template can be made."""
        radii_mm = np.arange(RING_MM / 2, self.radius_mm, RING_MM)
        return self._seen(np.maximum(1 - np.abs(self.distances_mm[:, None] - radii_mm) / RING_MM, 0))

    def differences_of_gaussians(self) -> np.ndarray:
        """Overlapping bands of frequency, as the visual system has."""

        def gaussians(frequencies_per_mm: np.ndarray) -> np.ndarray:
            """In space, those whose spectra have these standard deviations and a height of 1."""
            precisions = 2 * np.pi * frequencies_per_mm**2
            return precisions * np.exp(-np.pi * precisions * self.distances_mm[:, None] ** 2)

        return self._without_level(
            gaussians(DOG_BANDWIDTH * DOG_FREQUENCIES_PER_MM) - gaussians(DOG_FREQUENCIES_PER_MM)
        )

    def through_the_eye(self, lesion: np.ndarray) -> np.ndarray:
        """The template of the non-prewhitening observer with an eye filter (NPWE), for a flattened lesion.

        Burgess, J Opt Soc Am A 11(4), 1994. Both the image and the lesion pass through the eye, so it counts twice.
        """
        side = 2 * self.half
        padded = (PADDING * side, PADDING * side)
        relative = radial_frequency(padded, (self.pixel_mm, self.pixel_mm)) / EYE_PEAK_PER_MM
        eye = relative**EYE_EXPONENT * np.exp(-EYE_EXPONENT * relative**2 / 2)
        template = scipy.fft.ifft2(scipy.fft.fft2(lesion.reshape(side, side), padded) * eye**2).real
        return self._without_level(template[:side, :side].reshape(-1, 1))

    def contrast(self, diameter_mm: float) -> np.ndarray:
        """The mean of a lesion less that of the site around it."""
        inside = self.distances_mm <= max(diameter_mm / 2, self.pixel_mm)
        around = (self.distances_mm > 0.75 * diameter_mm) & (self.distances_mm <= self.radius_mm)
        return (inside / inside.sum() - around / around.sum())[:, None]

    def _seen(self, weights: np.ndarray) -> np.ndarray:
        return weights * (self.distances_mm <= self.radius_mm)[:, None] * self.pixel_mm**2

    def _without_level(self, weights: np.ndarray) -> np.ndarray:
        """People see contrast, so these give nothing for a site's own HU."""
        return self._seen(weights - weights[self.distances_mm <= self.radius_mm].mean(axis=0))
