"""Giving a filter the noise of the scan at hand, in place of the noise that it was tuned on."""

import copy
from dataclasses import asdict

import numpy as np

from ctsim.measure.masks import fine_level
from ctsim.measure.spectra import radial_frequency
from ctsim.reduction.estimate import estimate_noise
from ctsim.scan import Scan
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from denoisers.methods.noise_level import TEXTURES, NoiseScaled, NoiseTexture

LESION_CYCLES_PER_PIXEL = (0.02, 0.15)
LIKE_NOISE_RATIO = 1.4  # estimates for scans through one kernel differ by up to this
# A tuned strength also makes up for the errors of the run's one spectrum, so it does not suit another. This one is
# the best of 1 to 3 on phantoms outside every protocol, over three kernels and two doses.
STRENGTH_WITH_OWN_SPECTRUM = 1.5


def with_noise_of(scan: Scan, tuned: NoiseScaled) -> NoiseScaled:
    """The filter itself if the scan's noise is like the one that it learned, and otherwise a copy with the scan's.

    A sharp kernel puts its noise in fine detail. Read by a smooth kernel's spectrum, that would seem to come with
    much coarse noise, and small lesions would be removed in its place.
    """
    try:
        model = estimate_noise(scan)
    except InputError:
        log.warning(
            "warning: the scan's noise spectrum cannot be read, so the one that the filter was tuned on is used"
        )
        return tuned
    levels = np.array([fine_level(image) for image in scan.frames[0]])
    if not levels.any():
        return tuned
    is_noisy = levels > 0
    own = NoiseTexture(
        sd_per_level=float(np.median(model.sd_hu[is_noisy] / levels[is_noisy])),
        cycles_per_pixel=(model.frequency_per_mm * np.mean(scan.spacing_mm[1:])).tolist(),
        power=model.relative_power.tolist(),
    )
    ratio = _coarse_noise(own) / _coarse_noise(tuned.texture(scan.spacing_mm))
    if 1 / LIKE_NOISE_RATIO < ratio < LIKE_NOISE_RATIO:
        return tuned
    adapted = copy.copy(tuned)
    adapted.settings = {name: tuned.settings[name] for name in tuned.GRID} | {TEXTURES: [asdict(own)]}
    if "strength" in adapted.settings:
        adapted.settings["strength"] = STRENGTH_WITH_OWN_SPECTRUM
    return adapted


def _coarse_noise(texture: NoiseTexture) -> float:
    """The noise that a filter expects at the scale of small lesions, for each unit of fine noise."""
    grid = (64, 64)
    frequency = radial_frequency(grid, (1, 1))
    low, high = LESION_CYCLES_PER_PIXEL
    band_power = texture.unit_spectrum(grid)[(frequency > low) & (frequency < high)].mean()
    return float(texture.sd_per_level * np.sqrt(band_power))
