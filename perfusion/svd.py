"""The peak of the residue function by truncated singular value decomposition (SVD)."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.linalg
from threadpoolctl import threadpool_limits

from ctsim.support.jit import compiled
from ctsim.support.threads import chunks, thread_map
from perfusion.settings import THRESHOLDS

CHUNK = 512  # voxels whose residue functions stay in the cache
VOXELS_PER_TASK = 32 * CHUNK
F32 = np.float32
# The peak is sought between these times. Outside them k is only noise, whose largest value would pass for flow.
EARLIEST_PEAK_S = -6.0
LATEST_PEAK_S = 24.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution:
    """One value for each curve."""

    flow_per_s: np.ndarray  # the height of the flow-scaled residue function
    area_hu: np.ndarray  # the sum of the curve's frames
    tmax_s: np.ndarray
    ttp_s: np.ndarray


@dataclass(frozen=True)
class _PeakSearch:
    """Where and how the peak of k is sought."""

    frames: range  # a circulant k ends with its negative times: tissue that fills before the chosen artery
    between_frames: bool
    is_circulant: bool


def solve(
    curves: np.ndarray,
    aif: np.ndarray,
    dt_s: float,
    method: str,
    threshold: float | None = None,
    between_frames: bool = False,
) -> Solution:
    """Deconvolve ``(t, n)`` curves. :func:`perfusion.deconvolve` explains the arguments."""
    curves = np.asarray(curves, F32)
    limit = THRESHOLDS[method] if threshold is None else threshold
    is_circulant = method != "ssvd"
    cuts = np.arange(1, 100) / 100 if method == "osvd" else np.array([limit])
    inverses = _inverses(aif, dt_s, is_circulant, cuts)
    earliest = max(math.floor(EARLIEST_PEAK_S / dt_s), 1 - len(aif)) if is_circulant else 0
    latest = min(math.ceil(LATEST_PEAK_S / dt_s), len(aif) - 1)
    search = _PeakSearch(range(earliest, latest + 1), between_frames, is_circulant)
    peaks, tmax_frames, areas, ttp_frames = np.zeros((4, curves.shape[1]), F32)

    def solve_some(voxels: slice) -> None:
        areas[voxels] = curves[:, voxels].sum(axis=0)
        ttp_frames[voxels] = curves[:, voxels].argmax(axis=0)
        for start in range(voxels.start, voxels.stop, CHUNK):
            chunk = slice(start, min(start + CHUNK, voxels.stop))
            peaks[chunk], tmax_frames[chunk] = _residue_peaks(curves[:, chunk], inverses, limit, search)

    with threadpool_limits(1):
        thread_map(solve_some, chunks(curves.shape[1], VOXELS_PER_TASK))
    return Solution(
        flow_per_s=np.maximum(peaks, 0), area_hu=areas, tmax_s=tmax_frames * F32(dt_s), ttp_s=ttp_frames * F32(dt_s)
    )


def _inverses(aif: np.ndarray, dt_s: float, is_circulant: bool, cuts: np.ndarray) -> list[np.ndarray]:
    """The matrices from a curve to its k, for each distinct cut, from the least to the most regularised."""
    zeros = 0 * aif
    if is_circulant:  # padded to twice the length, so that nothing wraps around
        convolution = scipy.linalg.circulant(np.concatenate([aif, zeros]))
    else:
        convolution = scipy.linalg.toeplitz(aif, zeros)
    u, singular_values, vt = np.linalg.svd(convolution * dt_s)
    ranks = {int((singular_values >= cut * singular_values[0]).sum()) for cut in cuts}
    inverses = []
    for rank in sorted(ranks, reverse=True):
        inverse = (vt[:rank].T / singular_values[:rank]) @ u[: len(aif), :rank].T
        inverses.append(inverse.astype(F32))
    return inverses


def _residue_peaks(
    curves: np.ndarray, inverses: list[np.ndarray], oscillation_limit: float, search: _PeakSearch
) -> tuple[np.ndarray, np.ndarray]:
    """The height and the frame of each curve's peak of k, by the first inverse under which k does not oscillate."""
    peaks, frames = np.zeros((2, curves.shape[1]), F32)
    unsolved = np.arange(curves.shape[1])
    for inverse in inverses:
        k = inverse @ curves
        peaks[unsolved], frames[unsolved] = _peaks(
            k, search.frames.start, search.frames.stop, search.between_frames, search.is_circulant
        )
        if inverse is inverses[-1]:
            break
        oscillates = _roughness(k) >= oscillation_limit * len(inverse) * peaks[unsolved]
        if not oscillates.any():
            break
        if not oscillates.all():
            unsolved = unsolved[oscillates]
            curves = curves[:, oscillates]
    return peaks, frames


@compiled
def _roughness(k: np.ndarray) -> np.ndarray:
    """For each column, the sum of its absolute second differences."""
    length, count = k.shape
    roughness = np.zeros(count, F32)
    for n in range(2, length):
        row = k[n]
        one_back = k[n - 1]
        two_back = k[n - 2]
        for i in range(count):
            roughness[i] += abs(row[i] - F32(2) * one_back[i] + two_back[i])
    return roughness


@compiled
def _peaks(
    k: np.ndarray, start: int, stop: int, between_frames: bool, is_circulant: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each column: its largest value in the rows from ``start`` to ``stop``, and where that is."""
    length, count = k.shape
    peaks = k[0].copy()
    frames = np.zeros(count, F32)
    for n in range(start, stop):
        row = k[n]
        for i in range(count):
            frames[i] = F32(n) if row[i] > peaks[i] else frames[i]
            peaks[i] = max(peaks[i], row[i])
    if between_frames:
        for i in range(count):
            n = int(frames[i])
            before = k[n - 1, i]
            after = k[(n + 1) % length, i]
            has_neighbours = is_circulant or 0 < n < length - 1
            is_top = peaks[i] >= max(before, after) and 2 * peaks[i] > before + after
            if has_neighbours and is_top:  # move to the top of the parabola through the three
                shift = (after - before) / (2 * (2 * peaks[i] - before - after))
                frames[i] = n + shift
                peaks[i] = peaks[i] + shift * (after - before) / 4
    return peaks, frames
