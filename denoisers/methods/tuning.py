"""Methods with a few settings, chosen on validation subjects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ctsim.support.files import read_json, write_json
from denoisers.interface import Budget, Context, Example, window_psnr

CROP = 128
MIN_CROPS = 3  # if there are that many examples
PLACES_PER_CROP = 3  # that are drawn, to take the best
PIXELS_PER_TRIAL = 1 / 30  # of the training budget
MAX_TRIAL_PIXELS = 1 << 20
HARM_WEIGHT = 8  # how much more a loss against the input counts, so that no anatomy pays for the others' gain
SETTINGS_FILE = "settings.json"

GridPoint = tuple[int, ...]  # for each setting, the index of one of its values


class Tuned:
    """A filter whose settings are chosen from ``GRID`` for the best PSNR, or the least error in perfusion maps.

    Subclasses give ``denoise``.
    """

    tuned = True
    uses_training = False  # so no training subject is simulated for it
    needs: tuple[str, ...] = ()
    GRID: ClassVar[dict[str, Sequence[float]]]  # each setting's values, in order
    TRIAL_SHARE = 1.0  # a factor on the pixels that each setting is tried on; less for a slow method
    TRIAL_SIDE = 256  # of the crops that it is tried on

    def __init__(self) -> None:
        # The content of settings.json.
        self.settings: dict[str, Any] = {name: values[len(values) // 2] for name, values in self.GRID.items()}

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Filter one image with the present ``settings``."""
        raise NotImplementedError

    def fit(self, train: Sequence[Example], validation: Sequence[Example], budget: Budget) -> None:
        """Choose the settings."""
        map_error = budget.map_error
        if map_error:
            self.settings["validation_map_error"] = -self._maximise(lambda: -map_error(self._denoise_frames), budget)
            return
        pixels = int(min(budget.pixels * PIXELS_PER_TRIAL, MAX_TRIAL_PIXELS) * self.TRIAL_SHARE)
        trials = crops(validation, pixels, whole_series="series" in self.needs, size=self.TRIAL_SIDE)
        self.settings["validation_psnr"] = self._maximise(lambda: self._mean_psnr(trials), budget)

    def _maximise(self, measure: Callable[[], float], budget: Budget) -> float:
        """Move to the settings under which ``measure`` is highest, and return its value there."""
        scores: dict[GridPoint, float] = {}

        def score(point: GridPoint) -> float:
            if point not in scores:
                self._move_to(point)
                scores[point] = measure()
                budget.progress(len(scores) / (len(scores) + 4))  # how many trials remain is not known
            return scores[point]

        sizes = [len(values) for values in self.GRID.values()]
        best = climb(score, sizes)
        self._move_to(best)
        return round(score(best), 3)

    def _move_to(self, point: GridPoint) -> None:
        for (name, values), index in zip(self.GRID.items(), point, strict=True):
            self.settings[name] = values[index]

    def _mean_psnr(self, trials: Sequence[Example]) -> float:
        psnrs = [window_psnr(self._denoise_frames(trial), trial.reference[:, 0], trial.window) for trial in trials]
        untouched = [window_psnr(trial.low_dose, trial.reference, trial.window) for trial in trials]
        harms = np.maximum(np.subtract(untouched, psnrs), 0)
        return float(np.mean(psnrs) - HARM_WEIGHT * harms.mean())

    def _denoise_frames(self, trial: Example) -> np.ndarray:
        frames = trial.low_dose[:, 0]
        if "series" in self.needs:
            return self.denoise(frames[0], Context(spacing_mm=trial.spacing_mm, series=frames, times_s=trial.times_s))
        return np.stack([self.denoise(frame, Context(spacing_mm=trial.spacing_mm)) for frame in frames])

    def save(self, folder: Path) -> None:
        """Write the settings."""
        write_json(folder / SETTINGS_FILE, self.settings)

    def load(self, folder: Path) -> None:
        """Read the settings."""
        self.settings = read_json(folder / SETTINGS_FILE)


def geometric_steps(first: float, last: float, count: int, digits: int = 3) -> list[float]:
    """Values for a ``GRID``, each the same factor above the one before.

    >>> geometric_steps(0.5, 4, 4)
    [0.5, 1.0, 2.0, 4.0]
    """
    return np.geomspace(first, last, count).round(digits).tolist()


def climb(score: Callable[[GridPoint], float], sizes: Sequence[int]) -> GridPoint:
    """From the middle of a grid, move along one axis at a time until no step raises the score.

    Steps start long and are halved, which takes few trials and passes over small dips.
    """
    best = tuple(size // 2 for size in sizes)
    strides = [max(1, size // 4) for size in sizes]
    while True:
        start = best
        for axis, size in enumerate(sizes):
            for step in (strides[axis], -strides[axis]):
                while 0 <= best[axis] + step < size:
                    moved = (*best[:axis], best[axis] + step, *best[axis + 1 :])
                    if score(moved) <= score(best):
                        break
                    best = moved
        if best == start and max(strides) == 1:
            return best
        strides = [max(1, stride // 2) for stride in strides]


def crops(examples: Sequence[Example], pixels: int, whole_series: bool = False, size: int = CROP) -> list[Example]:
    """About ``pixels`` of one-slice examples, taken from each example in turn."""
    rng = np.random.default_rng(0)
    first = examples[0].low_dose
    area = min(size**2, first[0, 0].size)
    frames = len(first) if whole_series else 1
    count = max(min(len(examples), MIN_CROPS), pixels // area // frames)
    order = rng.permutation(len(examples))
    return [_crop(examples[order[number % len(order)]], size, whole_series, rng) for number in range(count)]


def _crop(example: Example, size: int, whole_series: bool, rng: np.random.Generator) -> Example:
    """Of a few random places in a random image, the one with the most pixels above the window's lower end."""
    frame_count, _, height, width = example.low_dose.shape
    z = int(rng.choice(example.slices))
    frame = int(rng.integers(frame_count))
    corner_limits = (max(height - size, 0) + 1, max(width - size, 0) + 1)
    corners = rng.integers(0, corner_limits, (PLACES_PER_CROP, 2))
    places = [(slice(y, y + size), slice(x, x + size)) for y, x in corners]
    tissue_shares = [np.mean(example.reference[frame, z][place] > example.window[0]) for place in places]
    rows, columns = places[int(np.argmax(tissue_shares))]
    frames = slice(None) if whole_series else slice(frame, frame + 1)
    low_dose = np.array(example.low_dose[frames, z : z + 1, rows, columns])
    reference = np.array(example.reference[frames, z : z + 1, rows, columns])
    return replace(example, low_dose=low_dose, reference=reference, slices=(0,), projections=None)
