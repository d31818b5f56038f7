"""The feature similarity index (Zhang and others, 2011)."""

import functools

import numpy as np
import scipy.fft

from benchmarks.metrics.local import gradient, pooled, similarity

EPSILON = np.finfo(np.float32).eps


def fsim(image: np.ndarray, reference: np.ndarray) -> float:
    """Similarity of phase congruency and of gradients, weighted by phase congruency."""
    pair = [pooled(one, max(1, round(min(image.shape) / 256))) for one in (image, reference)]
    ours, theirs = (_phase_congruency(one) for one in pair)
    slopes = [gradient(one, np.array([3, 10, 3]) / 16) for one in pair]
    weight = np.maximum(ours, theirs) + 1e-12
    return float((weight * similarity(ours, theirs, 0.85) * similarity(slopes[0], slopes[1], 160)).sum() / weight.sum())


@functools.lru_cache(4)
def _filters(shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Log-Gabor filters ``(orientation, scale, y, x)``, and each orientation's noise threshold per unit response."""
    fy, fx = np.fft.fftfreq(shape[0])[:, None], np.fft.fftfreq(shape[1])
    radius = np.maximum(np.hypot(fy, fx), 1e-30)
    scales = np.exp(-(np.log(radius * np.array([6, 12, 24, 48])[:, None, None]) ** 2) / (2 * np.log(0.55) ** 2))
    turned = (np.arctan2(-fy, fx) - np.arange(4)[:, None, None] * np.pi / 4 + np.pi) % (2 * np.pi) - np.pi
    bank = np.exp(-(turned**2) / (2 * (np.pi / 4.8) ** 2))[:, None] * scales / (1 + (radius / 0.45) ** 30)
    spread = radius.size * (scipy.fft.ifft2(bank.sum(axis=1)).real ** 2).sum(axis=(1, 2))
    tau = np.sqrt(spread / (np.log(2) * (bank[:, 0] ** 2).sum(axis=(1, 2))))
    bank[bank < 1e-12] = 0  # denormal numbers are slow
    return bank.astype(np.float32), tau * (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7


def _phase_congruency(image: np.ndarray) -> np.ndarray:
    spectrum = scipy.fft.fft2((image - image.mean()).astype(np.float32))
    energy, amplitude = np.zeros(image.shape), np.zeros(image.shape)
    for filters, threshold in zip(*_filters(image.shape), strict=True):
        responses = scipy.fft.ifft2(spectrum * filters, overwrite_x=True)
        sizes, total = np.abs(responses), responses.sum(axis=0)
        length = np.abs(total)
        astray = np.abs((responses * total.conj()).imag).sum(axis=0) / (length + EPSILON)
        energy += np.maximum(length - astray - threshold * np.median(sizes[0]), 0)
        amplitude += sizes.sum(axis=0)
    return energy / (amplitude + EPSILON)
