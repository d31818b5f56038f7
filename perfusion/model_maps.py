"""The ``bayes`` estimator on a whole series: curves are pooled within like tissue, and then fitted."""

import math
from dataclasses import dataclass, fields

import cv2
import numpy as np

from perfusion.bayes import Posterior, learn_model, make_banks, posterior
from perfusion.pooling import pool
from perfusion.transit_model import Bank

F32 = np.float32
PIXEL_MM = 1.7  # finer pixels and thinner slices are averaged first, since one alone says next to nothing
SLICE_MM = 3.0
SIGNAL_COMPONENTS = 11  # which hold the bank's curves
NOISE_COMPONENTS = 6  # which hold none of them, and so tell how much noise is left
GUIDE_COMPONENTS = 3  # of the enhancement, which with the mean HU tell tissues apart
MAX_COLOUR = 3.0  # beyond this there is hardly any noise, and what differs between neighbours is anatomy
# The pool reaches this far at a signal-to-noise ratio of 1, and less by the ratio's square root.
RADIUS_AT_UNIT_SNR_MM = 28.0
MIN_RADIUS_MM = 4.0
MAX_RADIUS_MM = 22.0


@dataclass(frozen=True)
class _Grid:
    """Blocks of a volume's voxels."""

    shape: tuple[int, ...]
    factors: tuple[int, ...]

    @property
    def block_shape(self) -> tuple[int, ...]:
        return tuple(math.ceil(size / factor) for size, factor in zip(self.shape, self.factors, strict=True))

    def means(self, volume: np.ndarray) -> np.ndarray:
        """The mean of each block, in which voxels past the volume's end count as zero."""
        slices, rows, columns = self.block_shape
        padded: np.ndarray = np.zeros(np.multiply(self.block_shape, self.factors), F32)
        padded[: self.shape[0], : self.shape[1], : self.shape[2]] = volume
        planes = [cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_AREA) for plane in padded]
        return np.reshape(planes, (slices, -1, rows, columns)).mean(axis=1)

    def spread(self, blocks: np.ndarray) -> np.ndarray:
        """A value for each voxel, by linear interpolation in plane."""
        _, rows, columns = np.multiply(self.block_shape, self.factors)
        planes = np.stack([cv2.resize(plane, (columns, rows), interpolation=cv2.INTER_LINEAR) for plane in blocks])
        return planes[np.arange(self.shape[0]) // self.factors[0], : self.shape[1], : self.shape[2]]


def fit_series(
    hu: np.ndarray,
    aif: np.ndarray,
    times_s: np.ndarray,
    tissue: np.ndarray,
    brain: np.ndarray,
    spacing_mm: tuple[float, ...],
) -> Posterior:
    """``(z, y, x)`` maps over the ``brain`` of a series in HU. Only ``tissue`` is pooled, so vessels stay out."""
    wanted_mm = (SLICE_MM, PIXEL_MM, PIXEL_MM)
    grid = _Grid(tissue.shape, tuple(max(1, round(w / mm)) for w, mm in zip(wanted_mm, spacing_mm, strict=True)))
    inside = grid.means(brain) > 0
    weights = grid.means(tissue)[inside]
    curves = np.stack([grid.means(frame * tissue)[inside] for frame in hu]) / np.maximum(weights, F32(1e-6))

    banks = make_banks(aif, times_s)
    block_mm = tuple(np.multiply(spacing_mm, grid.factors))
    pooled, variances = _pooled_curves(curves, weights, inside, block_mm, banks)
    is_known = np.isfinite(variances)
    is_tissue = is_known & _mostly_tissue(weights)
    model = learn_model(pooled[:, is_tissue], variances[is_tissue], banks)
    found = posterior(pooled[:, is_known], variances[is_known], model)

    known = np.zeros_like(inside)
    known[inside] = is_known
    coverage = np.maximum(grid.spread(known.astype(F32)), F32(1e-6))

    def as_volume(values: np.ndarray) -> np.ndarray:
        blocks = np.zeros(known.shape, F32)
        blocks[known] = values
        return grid.spread(blocks) / coverage

    return Posterior(**{field.name: as_volume(getattr(found, field.name)) for field in fields(found)})


def _mostly_tissue(weights: np.ndarray) -> np.ndarray:
    return weights > 0.5 * weights.max()


def _pooled_curves(
    curves: np.ndarray, weights: np.ndarray, inside: np.ndarray, block_mm: tuple[float, ...], banks: list[Bank]
) -> tuple[np.ndarray, np.ndarray]:
    """``(t, blocks)`` pooled curves, and the variance of the noise that each has left; infinite far from tissue."""
    usual = curves[:, _mostly_tissue(weights)]
    signal, noise = _components(usual, banks)
    level = np.full((len(curves), 1), len(curves) ** -0.5, F32)
    noise *= _colour(curves, signal[:, 1:GUIDE_COMPONENTS], noise, inside, weights)
    features = curves.T @ np.concatenate([level, signal, noise], axis=1)

    signal_hu = np.linalg.norm(signal.T @ np.median(usual, axis=1))
    noise_hu = np.sqrt(np.median(np.square(noise.T @ usual).mean(axis=0)))
    # The noise is taken as in a block of 1.7 × 1.7 × 5 mm, so that the reach does not depend on the grid.
    noise_hu *= np.sqrt(np.prod(block_mm) / (PIXEL_MM**2 * 5))
    radius_mm = np.clip(RADIUS_AT_UNIT_SNR_MM * np.sqrt(noise_hu / signal_hu), MIN_RADIUS_MM, MAX_RADIUS_MM)
    pooled = pool(
        features,
        weights,
        inside,
        block_mm,
        guides=1 + min(GUIDE_COMPONENTS, signal.shape[1]),
        noise_features=noise.shape[1],
        radius_mm=float(radius_mm),
    )
    return signal @ pooled.features[:, 1 : 1 + signal.shape[1]].T, pooled.variances


def _colour(
    curves: np.ndarray, timing: np.ndarray, noise: np.ndarray, inside: np.ndarray, weights: np.ndarray
) -> float:
    """How much more noise the signal's components hold than the others, as after a filter in time.

    Timing hardly differs between neighbours in a row, so what does differ in those components is noise.
    """
    is_whole = weights > 0.9 * weights.max()
    are_neighbours = (np.diff(np.flatnonzero(inside)) == 1) & is_whole[1:] & is_whole[:-1]
    if not are_neighbours.any():
        return 1.0
    differences = np.diff(curves, axis=1)[:, are_neighbours]
    in_timing, in_noise = (np.median(np.abs(basis.T @ differences)) for basis in (timing, noise))
    return float(np.clip(in_timing / max(in_noise, 1e-6), 1, MAX_COLOUR))


def _components(curves: np.ndarray, banks: list[Bank]) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal ``(t, n)`` bases, of zero mean: the bank's, in order of the data's power, and some outside it."""
    frames = len(curves)
    shapes = np.concatenate([bank.shapes for bank in banks], axis=1).astype(float)
    _, vectors = np.linalg.eigh(shapes @ shapes.T - np.ones((frames, frames)))  # the constant curve comes first
    by_power = vectors[:, :0:-1]
    count = min(SIGNAL_COMPONENTS, frames - 3)
    signal = by_power[:, :count]
    noise = by_power[:, count:][:, -NOISE_COMPONENTS:]
    if count < SIGNAL_COMPONENTS:  # the bank fills so few frames, so the noise is where the data has least power
        both = _by_power(by_power, curves)
        return both[:, :count], both[:, count:]
    return _by_power(signal, curves), noise.astype(F32)


def _by_power(basis: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """The same space, turned so that the curves' power falls from each vector to the next."""
    coefficients = basis.T @ curves
    _, turn = np.linalg.eigh(coefficients @ coefficients.T)
    return (basis @ turn[:, ::-1]).astype(F32)
