"""Hypoperfusion and core, by the thresholds that clinical software uses."""

from dataclasses import dataclass, replace
from enum import StrEnum

import cv2
import numpy as np
import scipy.ndimage

from perfusion.filters import fill_holes, morph, smooth_across_slices
from perfusion.settings import REPORTED_TMAX_S, Settings

MISMATCH_MAX_CORE_ML = 70.0
MISMATCH_MIN_RATIO = 1.8
MISMATCH_MIN_DIFFERENCE_ML = 15.0
# An interval's ends are the volumes with the maps moved by this many standard deviations, and by these allowances.
INTERVAL_SDS = 0.25
FLOW_ALLOWANCE = 0.05  # a share of the flow
TMAX_ALLOWANCE_S = 0.25
TISSUE_ALLOWANCE = 0.03  # a share of the volume, for the rim and vessels that the tissue mask leaves out
UNSEEN_ML = 3.0  # a lesion this small can be lost in pooling
SURE_SDS = 2.0
REGION_MM = 7.0  # the full width at half maximum over which flow is averaged, where tissue fills late
# Beside healthy tissue, a core's blurred edge reaches the limit too early. So a rim of this width has a higher limit.
RIM_MM = 3.0
RIM_FACTOR = 1.5

Interval = tuple[float, float]


class Verdict(StrEnum):
    """Whether the volumes' intervals settle the mismatch decision."""

    MISMATCH = "mismatch"
    NO_MISMATCH = "no mismatch"
    UNCERTAIN = "uncertain"


@dataclass(frozen=True, eq=False, kw_only=True)
class Lesions:
    """Two masks, the core inside the hypoperfusion.

    Attributes:
        normal_cbf: ``(y, x)``: the mean flow of the other side's normal tissue, which the core is judged against.
        tmax_volumes_ml: The tissue with Tmax over each of 4, 6, 8 and 10 s.
        core_interval_ml: A range that holds the true volume of about 9 phantoms in 10, or more. An SVD gives none.
    """

    core: np.ndarray
    hypoperfusion: np.ndarray
    voxel_ml: float
    normal_cbf: np.ndarray
    tmax_volumes_ml: dict[int, float] | None = None
    core_interval_ml: Interval | None = None
    hypoperfusion_interval_ml: Interval | None = None

    @property
    def core_ml(self) -> float:
        """The core's volume."""
        return float(self.core.sum() * self.voxel_ml)

    @property
    def hypoperfusion_ml(self) -> float:
        """The volume that fills late, with the core."""
        return float(self.hypoperfusion.sum() * self.voxel_ml)

    @property
    def mismatch_ratio(self) -> float | None:
        """Hypoperfusion over core; None without a core."""
        return self.hypoperfusion_ml / self.core_ml if self.core_ml else None

    @property
    def mismatch(self) -> bool:
        """The decision by the volumes as estimated."""
        return is_mismatch(self.core_ml, self.hypoperfusion_ml)

    @property
    def verdict(self) -> Verdict | None:
        """The decision, if it is the same throughout both intervals. None without intervals."""
        if self.core_interval_ml is None or self.hypoperfusion_interval_ml is None:
            return None
        smallest_core, largest_core = self.core_interval_ml
        least_delayed, most_delayed = self.hypoperfusion_interval_ml
        if is_mismatch(largest_core, least_delayed):
            return Verdict.MISMATCH
        if is_mismatch(smallest_core, most_delayed):
            return Verdict.UNCERTAIN
        return Verdict.NO_MISMATCH


def is_mismatch(core_ml: float, hypoperfusion_ml: float) -> bool:
    """A core under 70 mL, with hypoperfusion at least 1.8 times as large and 15 mL larger."""
    return (
        core_ml < MISMATCH_MAX_CORE_ML
        and hypoperfusion_ml >= MISMATCH_MIN_RATIO * core_ml
        and hypoperfusion_ml - core_ml >= MISMATCH_MIN_DIFFERENCE_ML
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Certainty:
    """What a model-based estimate knows beyond its maps."""

    cbf_sd: np.ndarray
    tmax_sd: np.ndarray
    is_hypodense: np.ndarray  # before the contrast, as old injury and tissue mixed with fluid are


@dataclass(frozen=True, eq=False, kw_only=True)
class LesionFinder:
    """Thresholds maps that cover the whole ``brain``. Volumes count ``tissue`` only."""

    tissue: np.ndarray
    brain: np.ndarray
    spacing_mm: tuple[float, ...]
    settings: Settings

    @property
    def voxel_ml(self) -> float:
        """One voxel's volume."""
        return float(np.prod(self.spacing_mm)) / 1000

    def in_svd_maps(self, cbf: np.ndarray, tmax: np.ndarray) -> Lesions:
        """SVD's flow is too noisy to trust alone, so the core is sought only where tissue fills late."""
        delayed = self._delayed(tmax > self.settings.tmax_s)
        normal_cbf = self._normal_cbf(cbf, delayed)
        core = self._large_clusters(delayed & (cbf < self.settings.core_share * normal_cbf))
        return replace(self._lesions(core, delayed, normal_cbf), tmax_volumes_ml=self._tmax_volumes_ml(tmax))

    def in_model_maps(self, cbf: np.ndarray, tmax: np.ndarray, certainty: Certainty) -> Lesions:
        """The lesions with their intervals. A core need not fill late, if its low flow is beyond doubt."""
        # Where nothing flows, Tmax is only the prior's. That must not make fluid or an old infarct a lesion.
        tmax = tmax - SURE_SDS * certainty.tmax_sd * certainty.is_hypodense
        late = self._delayed(tmax > self.settings.tmax_s)
        normal_cbf = self._normal_cbf(cbf, late)
        core_cbf = self.settings.core_share * normal_cbf
        is_dense = self.tissue & ~certainty.is_hypodense
        surely_core = self._large_clusters(is_dense & (cbf + SURE_SDS * certainty.cbf_sd < core_cbf))
        regional_cbf = self._regional(cbf)

        def lesions(worse: int) -> Lesions:
            """As estimated for 0, and at the ends of the intervals for -1 and 1."""
            limit = (core_cbf + worse * INTERVAL_SDS * certainty.cbf_sd) / (1 - worse * FLOW_ALLOWANCE)
            moved_tmax = tmax + worse * (INTERVAL_SDS * certainty.tmax_sd + TMAX_ALLOWANCE_S)
            delayed = self._delayed(moved_tmax > self.settings.tmax_s) if worse else late
            may_be_core = self.tissue if worse > 0 else is_dense
            prompt_core = _touching(may_be_core & ~late & (cbf < limit), surely_core)
            rim = morph(prompt_core, cv2.MORPH_DILATE, RIM_MM, self.spacing_mm) & ~late & (cbf < RIM_FACTOR * limit)
            prompt_core = self._large_clusters(rim)
            hypoperfusion = fill_holes(delayed | prompt_core)
            core = self._large_clusters(hypoperfusion & (regional_cbf < limit) | prompt_core)
            return self._lesions(core, hypoperfusion, normal_cbf)

        least, found, most = (lesions(worse) for worse in (-1, 0, 1))
        return replace(
            found,
            tmax_volumes_ml=self._tmax_volumes_ml(tmax),
            core_interval_ml=_interval(least.core_ml, most.core_ml),
            hypoperfusion_interval_ml=_interval(least.hypoperfusion_ml, most.hypoperfusion_ml),
        )

    def _regional(self, cbf: np.ndarray) -> np.ndarray:
        """The flow averaged over nearby tissue. A penumbra's white matter alone lies too near the core's limit."""
        weights = self.tissue.astype(np.float32)
        total = smooth_across_slices(cbf * weights, REGION_MM, self.spacing_mm)
        return total / np.maximum(smooth_across_slices(weights, REGION_MM, self.spacing_mm), 1e-6)

    def _lesions(self, core: np.ndarray, delayed: np.ndarray, normal_cbf: np.ndarray) -> Lesions:
        tissue = self.tissue
        return Lesions(
            core=core & tissue, hypoperfusion=delayed & tissue, voxel_ml=self.voxel_ml, normal_cbf=normal_cbf
        )

    def _delayed(self, is_late: np.ndarray) -> np.ndarray:
        """Where almost nothing flows Tmax is noise, so what hypoperfusion surrounds belongs to it."""
        return fill_holes(self._large_clusters(self.brain & is_late))

    def _tmax_volumes_ml(self, tmax: np.ndarray) -> dict[int, float]:
        counts = {limit_s: np.count_nonzero(self._delayed(tmax > limit_s) & self.tissue) for limit_s in REPORTED_TMAX_S}
        return {limit_s: float(count * self.voxel_ml) for limit_s, count in counts.items()}

    def _large_clusters(self, mask: np.ndarray) -> np.ndarray:
        clusters, count = scipy.ndimage.label(mask)
        volumes_ml = np.bincount(clusters[self.tissue & mask], minlength=count + 1) * self.voxel_ml
        is_large = volumes_ml >= self.settings.cluster_ml
        return mask & is_large[clusters]

    def _normal_cbf(self, cbf: np.ndarray, delayed: np.ndarray) -> np.ndarray:
        hemisphere = _one_hemisphere(self.brain)
        normal_cbf = np.zeros(hemisphere.shape, cbf.dtype)
        for side in (hemisphere, ~hemisphere):
            normal = self.tissue & ~delayed & ~side
            if not normal.any():
                normal = self.tissue
            normal_cbf[side] = cbf[normal].mean()
        return normal_cbf


def _touching(mask: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The clusters of a mask that hold a seed."""
    clusters, count = scipy.ndimage.label(mask)
    has_seed = np.bincount(clusters[seeds], minlength=count + 1) > 0
    return mask & has_seed[clusters]


def _interval(low_ml: float, high_ml: float) -> Interval:
    return max(0.0, low_ml * (1 - TISSUE_ALLOWANCE) - UNSEEN_ML), high_ml * (1 + TISSUE_ALLOWANCE) + UNSEEN_ML


def _one_hemisphere(brain: np.ndarray) -> np.ndarray:
    """``(y, x)``: one side of the brain's long axis, which allows for a head that is turned by up to 45°."""
    points = np.argwhere(brain.any(axis=0))
    across_y, across_x = 0.0, 1.0
    if len(points) > 2:
        _, axes = np.linalg.eigh(np.cov(points.T))
        short_y, short_x = axes[:, 0]
        if abs(short_x) > abs(short_y):
            across_y, across_x = short_y, short_x
    y, x = np.indices(brain.shape[1:]) - points.mean(axis=0)[:, None, None]
    return y * across_y + x * across_x > 0


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The Dice overlap of two masks; 1 if both are empty."""
    total = int(first.sum() + second.sum())
    return 2 * int((first & second).sum()) / total if total else 1.0
