"""Counter-based detector noise: each ray's draw is a function of a key and the ray's index alone.

Both draws are monotone transforms of normal variates, so a rounding difference in one ray's mean changes that ray's
count by at most one and no other ray at all.
"""

import math

import numpy as np

from ctsim.threads import each, kernel, spans

LEAST_COUNTS = 1.0  # a starved ray reads this much, which keeps its logarithm finite
EXACT_BELOW = 30.0  # mean counts under which the Poisson distribution is inverted term by term
CHUNK = 1 << 15  # rays at a time, to stay in the cache
F, U = np.float32, np.uint64


def normal_pair(key: int, first: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Two independent standard normal variates for each of the rays from ``first`` on (Box and Muller, 1958)."""
    radius, angle = np.empty(count, F), np.empty(count, F)
    _uniform_pair(U(key), U(first), radius, angle)
    np.log(radius, out=radius)
    radius *= F(-2)
    np.sqrt(radius, out=radius)
    return radius * np.cos(angle), radius * np.sin(angle)


def draw_counts(mean: np.ndarray, electronic_variance: float, key: int, first: int = 0) -> np.ndarray:
    """Poisson counts plus Gaussian electronic noise, for rays numbered from ``first``."""
    flat = np.ascontiguousarray(mean, F).ravel()
    quantum, electronic = normal_pair(key, first, flat.size)
    counts = np.empty_like(flat)
    _count(flat, quantum, electronic, F(math.sqrt(electronic_variance)), counts)
    return counts.reshape(mean.shape)


def measure(
    line_integrals: np.ndarray, incident: np.ndarray, electronic_variance: float, keys: list[int]
) -> np.ndarray:
    """Noisy line integrals ``(rows, views, columns)``, from one key and one line of ``incident`` counts per row."""
    rows, views, columns = line_integrals.shape
    noisy = np.empty_like(line_integrals)
    photons = np.broadcast_to(np.asarray(incident, F), (rows, 1, columns))

    def measure_row(row: int) -> None:
        for some in spans(views, max(1, CHUNK // columns)):
            mean = np.exp(-line_integrals[row, some])
            mean *= photons[row]
            counts = draw_counts(mean, electronic_variance, keys[row], some.start * columns)
            np.maximum(counts, F(LEAST_COUNTS), out=counts)
            np.log(np.divide(photons[row], counts, out=counts), out=noisy[row, some])

    each(measure_row, range(rows))
    return noisy


@kernel
def _uniform_pair(key: int, first: int, radius: np.ndarray, angle: np.ndarray) -> None:
    # The SplitMix64 generator (Steele, Lea and Flood, 2014), read at each ray's own position.
    for i in range(len(radius)):
        bits = key + (first + U(i)) * U(0x9E3779B97F4A7C15)
        bits = (bits ^ (bits >> U(30))) * U(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> U(27))) * U(0x94D049BB133111EB)
        bits ^= bits >> U(31)
        radius[i] = min((F(np.int32(bits >> U(33))) + F(0.5)) * F(2.0**-31), F(1))
        angle[i] = F(np.int32(bits & U(0xFFFFFF))) * F(2 * math.pi * 2.0**-24)


@kernel
def _count(mean: np.ndarray, quantum: np.ndarray, electronic: np.ndarray, spread: float, counts: np.ndarray) -> None:
    for i in range(len(mean)):
        # The Cornish-Fisher expansion of the Poisson quantile.
        root, z = np.sqrt(max(mean[i], F(EXACT_BELOW))), quantum[i]
        shift = root * z + (F(2) + z * z) / F(6) - z * (F(2) + z * z) / (F(72) * root)
        counts[i] = np.floor(mean[i] + shift) + spread * electronic[i]
    for i in range(len(mean)):
        if mean[i] < EXACT_BELOW:
            rest, term, count = 0.5 * math.erfc(-quantum[i] / math.sqrt(2)), math.exp(-np.float64(mean[i])), 0
            while rest > term and count < 200:
                count += 1
                rest -= term
                term *= mean[i] / count
            counts[i] = count + spread * electronic[i]
