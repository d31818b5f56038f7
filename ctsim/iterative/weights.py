"""How far each ray can be trusted: the inverse of its line integral's variance."""

import cv2
import numpy as np

from ctsim.operators.truncation import some_views

SMOOTHED = (5, 3)  # columns and views. A weight that followed its own ray's noise would bias the image
NORMAL_MAD = 0.6745  # the median size of a standard normal variate
MIN_NOISE = 1e-4  # of a line integral in air, which noise-free data is taken to have


def weights_from_counts(sinogram: np.ndarray, incident_counts: np.ndarray, electronic_variance: float) -> np.ndarray:
    """For Poisson counts N with Gaussian noise of variance v added, that is N² / (N + v)."""
    counts = _transmission(sinogram) * incident_counts
    return (counts * counts / (counts + np.float32(electronic_variance))).astype(np.float32, copy=False)


def estimated_weights(sinogram: np.ndarray, beam: np.ndarray | float = 1.0) -> np.ndarray:
    """The same where the photons are not counted. Their number is read from how neighbouring columns scatter.

    ``beam`` is the relative intensity in air, which broadcasts against the sinogram.
    """
    weights = _transmission(sinogram) * np.asarray(beam, np.float32)
    views = some_views(sinogram.shape[1])
    bends = np.diff(sinogram[:, views], 2, axis=-1) / np.sqrt(6)  # with the variance of one ray
    noise_in_air = np.median(np.abs(bends) * np.sqrt(weights[:, views, 1:-1])) / NORMAL_MAD if bends.size else 0
    weights /= np.float32(max(noise_in_air, MIN_NOISE) ** 2)
    return weights


def _transmission(sinogram: np.ndarray) -> np.ndarray:
    shares = np.exp(-sinogram, dtype=np.float32)
    for row in shares:
        row[:] = cv2.blur(row, SMOOTHED)
    return np.maximum(shares, np.float32(1e-12), out=shares)
