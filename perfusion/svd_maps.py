"""An SVD on a whole series: curves are smoothed over tissue, and deconvolved with a cut that suits their noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from perfusion.deconvolution import Maps, deconvolve
from perfusion.filters import smooth, smooth_across_slices
from perfusion.preprocessing import even_times
from perfusion.settings import MAP_NAMES, THRESHOLDS, Settings
from perfusion.vessels import frame_noise_hu

MIN_TISSUE_SHARE = 0.02  # of a smoothed voxel, for it to get a curve
# The cut is this if a curve's area equals the noise in that area, and less by the square root of their ratio.
CUT_AT_UNIT_SNR = 0.33
MAX_CUT = 0.3


@dataclass(frozen=True, eq=False, kw_only=True)
class SvdSeries:
    """A series' ``(t, z, y, x)`` enhancement. Only ``tissue`` is averaged, so that vessels and bone stay out of it."""

    enhancement_hu: np.ndarray
    tissue: np.ndarray
    aif: np.ndarray
    times_s: np.ndarray
    spacing_mm: tuple[float, ...]
    settings: Settings

    def maps(self) -> Maps:
        """The maps of the tissue, smoothed in plane."""
        blur = partial(smooth, fwhm_mm=self.settings.smoothing_mm, spacing_mm=self.spacing_mm)
        return self._maps(blur, self.tissue, weakest_share=1.0)

    def lesion_maps(self, brain: np.ndarray) -> Maps:
        """Smoother maps of the whole brain, whose cut suits the weak curves of a core."""
        blur = partial(smooth_across_slices, fwhm_mm=self.settings.lesion_smoothing_mm, spacing_mm=self.spacing_mm)
        return self._maps(blur, brain, weakest_share=self.settings.core_share)

    def _maps(self, blur: Callable[[np.ndarray], np.ndarray], where: np.ndarray, weakest_share: float) -> Maps:
        weights = self.tissue.astype(np.float32)
        tissue_share = blur(weights)
        inside = where & (tissue_share > MIN_TISSUE_SHARE)
        curves = np.stack([blur(frame * weights)[inside] for frame in self.enhancement_hu])
        curves /= tissue_share[inside]
        threshold = self.settings.threshold or _cut(curves, self.settings.method, weakest_share)

        aif = self.aif
        even_times_s, resampling = even_times(self.times_s)
        if resampling is not None:
            curves = resampling @ curves
            aif = resampling @ aif
        voxels = deconvolve(
            curves, aif, even_times_s[1], self.settings.method, threshold=threshold, between_frames=True
        )
        volumes = np.zeros((len(MAP_NAMES), *inside.shape), np.float32)
        volumes[:, inside] = [getattr(voxels, name) for name in MAP_NAMES]
        return Maps(*volumes)


def _cut(curves: np.ndarray, method: str, weakest_share: float) -> float:
    """The method's usual cut, or more if curves of ``weakest_share`` times the usual area are noisy."""
    usual = THRESHOLDS[method]
    if method == "osvd":  # it finds a cut for each curve
        return usual
    area_hu = weakest_share * max(float(np.median(curves.sum(axis=0))), 1e-6)
    noise_in_area_hu = frame_noise_hu(curves) * np.sqrt(len(curves))
    return float(np.clip(CUT_AT_UNIT_SNR * np.sqrt(noise_in_area_hu / area_hu), usual, MAX_CUT))
