"""Drawing training patches."""

from collections.abc import Sequence

import numpy as np

from denoisers.interface import Example

AIR_HU = -900.0
MIN_BODY_SHARE = 0.4  # of a patch's pixels
ATTEMPTS = 4  # at finding such a patch; the last one is taken as it is
SERIES_WEIGHT = 0.5  # a series' frames repeat one anatomy, so it is drawn half as often as another subject
# Phantoms show few small, enhanced vessels. A network that meets too few takes an artery's peak for noise.
VESSELS = 4  # painted into each patch
VESSEL_SIGMA_PIXELS = (0.4, 1.0)
VESSEL_PEAK_IN_NOISE = (8, 40)  # standard deviations
MIN_HOST_HU = -200


class Patches:
    """Random patches of the training examples, mostly inside the body, flipped and turned.

    A patch has one channel or, with ``neighbours``, three. ``size`` is lowered if no image is that large.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        size: int,
        neighbours: bool = False,
        augment: bool = True,
        vessels: bool = False,
    ) -> None:
        self.examples = examples
        self.neighbours = neighbours
        self.augment = augment
        self.vessels = vessels
        shorter_sides = [min(example.low_dose.shape[-2:]) for example in examples]
        self.size = min(size, max(shorter_sides))
        is_series = np.array([len(example.low_dose) > 1 for example in examples])
        weights = np.where(is_series, SERIES_WEIGHT, 1.0)
        self._cumulative_chances = np.cumsum(weights / weights.sum())

    def batch(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """``count`` patches and their references, stacked."""
        pairs = [self.draw(rng) for _ in range(count)]
        if self.vessels:
            pairs = [_with_vessels(rng, *pair) for pair in pairs]
        low_doses, references = zip(*pairs, strict=True)
        return np.stack(low_doses), np.stack(references)

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """``(channels, size, size)`` of low-dose HU, and ``(1, size, size)`` of its reference."""
        low_dose, reference = self._cut(rng, self.size)
        return low_dose, middle_channel(reference)

    def _cut(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The same ``(channels, size, size)`` patch of a low-dose image and of its reference."""
        example = self._choose_example(rng)
        frame = int(rng.integers(len(example.low_dose)))
        z = example.slices[rng.integers(len(example.slices))]
        rows, columns = _choose_place(rng, example.reference[frame, z], size)
        slices = example.around(z) if self.neighbours else [z]
        low_dose = example.low_dose[frame, :, rows, columns][slices]
        reference = example.reference[frame, :, rows, columns][slices]

        both = np.concatenate([low_dose, reference])
        _, height, width = both.shape
        both = np.pad(both, [(0, 0), (0, size - height), (0, size - width)], "symmetric")
        if self.augment:
            direction = rng.choice((1, -1))
            quarter_turns = int(rng.integers(4))
            both = np.rot90(both[:, ::direction], quarter_turns, axes=(1, 2))
        return both[: len(slices)], both[len(slices) :]

    def _choose_example(self, rng: np.random.Generator) -> Example:
        number = int(np.searchsorted(self._cumulative_chances, rng.random()))
        return self.examples[min(number, len(self.examples) - 1)]  # the chances may add up to just under 1


def _with_vessels(
    rng: np.random.Generator, low_dose: np.ndarray, reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same bright dots in both. They stand well clear of the noise, so none teaches a network to keep noise."""
    size = reference.shape[-1]
    places = rng.uniform(0, size - 1, (2, VESSELS))
    sigmas = rng.uniform(*VESSEL_SIGMA_PIXELS, VESSELS)
    noise_hu = (middle_channel(low_dose) - reference).std()
    lowest, highest = np.log(VESSEL_PEAK_IN_NOISE)
    peaks_hu = noise_hu * np.exp(rng.uniform(lowest, highest, VESSELS))
    rows, columns = places.astype(int)
    peaks_hu *= reference[0, rows, columns] > MIN_HOST_HU
    along_y, along_x = np.exp(-(((np.arange(size)[:, None] - places[:, None]) / sigmas) ** 2) / 2)
    vessels = ((along_y * peaks_hu) @ along_x.T).astype(np.float32)
    return low_dose + vessels, reference + vessels


def _choose_place(rng: np.random.Generator, reference: np.ndarray, size: int) -> tuple[slice, slice]:
    height, width = reference.shape
    for _ in range(ATTEMPTS):
        y = rng.integers(max(height - size, 0) + 1)
        x = rng.integers(max(width - size, 0) + 1)
        place = slice(y, y + size), slice(x, x + size)
        sampled = reference[place][::4, ::4]
        if (sampled > AIR_HU).mean() > MIN_BODY_SHARE:
            break
    return place


def middle_channel(channels: np.ndarray) -> np.ndarray:
    """The slice between its neighbours, as ``(1, y, x)``."""
    return channels[len(channels) // 2][None]
