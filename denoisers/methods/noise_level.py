"""The base of filters whose strength follows each image's noise."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ctsim.measure.masks import fine_level, soft_tissue
from ctsim.measure.spectra import periodograms, radial_frequency, ring_means
from denoisers.interface import Budget, Example
from denoisers.methods.tuning import Tuned, crops

PATCH = 32  # the side of the patches whose spectra are averaged
PATCH_STRIDE = 16
MEASURED_PIXELS = 1 << 20
LIKE_PIXELS = 1.25  # sizes within this factor share a spectrum
TEXTURES = "textures"  # their key in the settings


@dataclass(frozen=True, kw_only=True)
class NoiseTexture:
    """The spectrum of the noise on pixels of one size, and how its level follows :func:`fine_level`."""

    sd_per_level: float
    cycles_per_pixel: list[float]
    power: list[float]
    pixel_mm: float = 1.0

    def sd_hu(self, hu: np.ndarray) -> float:
        """The standard deviation of this image's noise."""
        return fine_level(hu) * self.sd_per_level

    def unit_spectrum(self, shape: tuple[int, ...]) -> np.ndarray:
        """The noise power on an FFT grid, with a mean of one."""
        power = np.interp(radial_frequency(shape, (1, 1)), self.cycles_per_pixel, self.power)
        return power / power.mean()


WHITE = NoiseTexture(sd_per_level=1.0, cycles_per_pixel=[0.0, 1.0], power=[1.0, 1.0])


class NoiseScaled(Tuned):
    """Learns the noise's texture from validation pairs, for each size of pixel. Finer pixels share more noise."""

    def fit(self, train: Sequence[Example], validation: Sequence[Example], budget: Budget) -> None:
        """Measure the noise, then tune."""
        groups = _by_pixel_size(validation)
        textures = [_measure(group, MEASURED_PIXELS * len(group) // len(validation)) for group in groups]
        self.settings[TEXTURES] = [asdict(texture) for texture in textures if texture]
        super().fit(train, validation, budget)

    def texture(self, spacing_mm: Sequence[float]) -> NoiseTexture:
        """That of the nearest size of pixel; white if none could be measured."""
        if "power" in self.settings:  # the first release kept one texture, among the other settings
            names = [field.name for field in fields(NoiseTexture) if field.name in self.settings]
            return NoiseTexture(**{name: self.settings[name] for name in names})
        known = [NoiseTexture(**stored) for stored in self.settings.get(TEXTURES, ())]
        return min(known, key=lambda texture: abs(math.log(texture.pixel_mm / spacing_mm[-1])), default=WHITE)


def _by_pixel_size(examples: Sequence[Example]) -> list[list[Example]]:
    groups: list[list[Example]] = []
    for example in sorted(examples, key=lambda example: example.spacing_mm[-1]):
        if groups and example.spacing_mm[-1] < LIKE_PIXELS * groups[-1][0].spacing_mm[-1]:
            groups[-1].append(example)
        else:
            groups.append([example])
    return groups


def _measure(examples: Sequence[Example], pixels: int) -> NoiseTexture | None:
    spectra = []
    sds_per_level = []
    for crop in crops(examples, pixels):
        low_dose = crop.low_dose[0, 0]
        reference = crop.reference[0, 0]
        noise = low_dose - reference
        noise_sd = float(noise[soft_tissue(reference)].std())
        if noise_sd > 0 and fine_level(low_dose) > 0 and min(low_dose.shape) >= PATCH:
            patches = sliding_window_view(noise, (PATCH, PATCH))[::PATCH_STRIDE, ::PATCH_STRIDE]
            power = periodograms(patches).mean(axis=(0, 1))
            spectra.append(power / power.mean())
            sds_per_level.append(noise_sd / fine_level(low_dose))
    if not spectra:
        return None
    frequency, power = ring_means(np.mean(spectra, axis=0, dtype=float), (1, 1))
    power[0] = power[1]  # removing each patch's mean emptied it
    return NoiseTexture(
        sd_per_level=float(np.median(sds_per_level)),
        cycles_per_pixel=frequency.tolist(),
        power=power.tolist(),
        pixel_mm=float(np.mean([example.spacing_mm[-1] for example in examples])),
    )
