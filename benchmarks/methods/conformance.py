"""The validator's checks. None of them uses a reference."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.data.cases import read_cases
from benchmarks.engine import worker
from benchmarks.engine.jobs import write_output
from benchmarks.methods.description import PROJECTION_NEEDS, MethodReference
from benchmarks.methods.opening import opened
from ctsim.measure.masks import fine_level
from denoisers.applying import BadOutput, denoise_stack
from denoisers.interface import Context, Stack
from denoisers.method import Method
from reports.results.record import CheckRecord

MAX_BIAS_HU = 5.0
MAX_DRIFT_HU = 0.01
MAX_SLOPE_ERROR = 0.1
MAX_OFFSET_HU = 100
MIN_REMOVED_SHARE = 0.05  # of the finest noise
ODD_SIZES = ((97, 131), (65, 47))


def check(out: Path, *, method: MethodReference, device: str, model: Path | None, prepared: Path, dose: float) -> None:
    """Write the outcome of each check, made on a subject's first slice."""
    stack = read_cases(prepared)[0].stack(dose, device)
    with opened(method, model) as ready:
        frames = stack.low_dose if "series" in ready.needs else stack.low_dose[:1]
        one_slice = replace(stack, low_dose=frames, slices=stack.slices[:1])
        write_output(out, list(_checks(_Trier(ready, device), one_slice)))


class _Trier:
    """Stands in for a method, and notices if it writes into its input."""

    def __init__(self, method: Method, device: str) -> None:
        self._method = method
        self._device = device
        self.needs = method.needs
        self.has_given_weights = method.network is not None and not method.learns and method.info().parameter_count
        self.changed_input = False

    def denoise(self, hu: np.ndarray, context: Context) -> Any:
        before = hu.copy()
        result = self._method.denoise(hu, context)
        self.changed_input |= not np.array_equal(hu, before)
        return result

    def first_image(self, stack: Stack) -> np.ndarray:
        frames, _ = next(denoise_stack(self, stack, 0, self._device, worker.alive))  # type: ignore[arg-type]
        return frames[0]


def _outcome(name: str, passed: bool | np.bool_, detail: str, advice: str = "") -> CheckRecord:
    return CheckRecord(name=name, passed=bool(passed), detail=detail if passed else detail + advice)


def _checks(trier: _Trier, stack: Stack) -> Iterator[CheckRecord]:
    image = np.array(stack.low_dose[0, stack.slices[0]])
    try:
        output = trier.first_image(stack)
    except BadOutput as error:
        yield _outcome(error.check, False, error.detail)
        return
    yield _outcome("shape", True, f"{output.shape} in and out")
    yield _outcome("finite values", True, "no NaN or infinity")
    scale = _scale(output, image)
    yield scale
    if scale.passed:
        yield _bias(output, image)
    if scale.passed and trier.has_given_weights:
        yield _effect(output, image)
    yield _repeatability(trier, stack, output)
    if trier.changed_input:
        yield _outcome("untouched input", False, "it wrote into its input. Work on a copy")
    else:
        yield _outcome("untouched input", True, "unchanged")
    if not PROJECTION_NEEDS.intersection(trier.needs):  # whose size is the scanner's
        yield _odd_sizes(trier, stack)


def _scale(output: np.ndarray, image: np.ndarray) -> CheckRecord:
    def coarse(hu: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(hu, (0, 0), 6)[8:-8, 8:-8].ravel().astype(float)

    coarse_output = coarse(output)
    coarse_input = coarse(image)
    slope, offset = np.polyfit(coarse_input, coarse_output, 1)
    passed = abs(slope - 1) < MAX_SLOPE_ERROR and abs(coarse_output.mean() - coarse_input.mean()) < MAX_OFFSET_HU
    detail = f"output = {slope:.3g} x input {offset:+.3g}, from {output.min():.4g} to {output.max():.4g}"
    advice = ": the wrong scale. Undo any normalisation, offset or clipping (modules work in HU/200)"
    return _outcome("output in HU", passed, detail, advice)


def _bias(output: np.ndarray, image: np.ndarray) -> CheckRecord:
    is_soft = np.abs(cv2.GaussianBlur(image, (0, 0), 3)) < 200
    deep = cv2.erode(is_soft.view(np.uint8), np.ones((13, 13), np.uint8)).view(bool)
    if not deep.any():
        deep = ~deep
    bias = float((output - image)[deep].mean())
    detail = f"{bias:+.2f} HU in soft tissue (limit {MAX_BIAS_HU:g})"
    advice = ". Look for an offset, clipping, or a filter whose weights do not sum to one"
    return _outcome("bias", abs(bias) <= MAX_BIAS_HU, detail, advice)


def _effect(output: np.ndarray, image: np.ndarray) -> CheckRecord:
    """A residual network on a scale that it never saw takes the noise for anatomy, and passes it on."""
    removed = 1 - fine_level(output) / max(fine_level(image), 1e-6)
    detail = f"it removes {removed:.0%} of the finest noise"
    advice = (
        ", so it changes almost nothing. Its weights were probably trained on another scale than HU/200. State the HU "
        "that they take for 0 and 1, as hu_range = (-1024, 3072) in the module"
    )
    return _outcome("effect", removed >= MIN_REMOVED_SHARE, detail, advice)


def _repeatability(trier: _Trier, stack: Stack, first_output: np.ndarray) -> CheckRecord:
    trier.first_image(replace(stack, low_dose=stack.low_dose[..., ::-1, :]))  # so that state from it would show
    drift = float(np.abs(trier.first_image(stack) - first_output).max())
    advice = ". Draw random numbers from context.seed only, and carry no state between images"
    return _outcome("repeatability", drift <= MAX_DRIFT_HU, f"two calls differ by up to {drift:.3g} HU", advice)


def _odd_sizes(trier: _Trier, stack: Stack) -> CheckRecord:
    for height, width in ODD_SIZES:
        try:
            trier.first_image(replace(stack, low_dose=_middle(stack.low_dose, height, width)))
        except Exception as error:
            cause = " ".join(str(error).split())[:200]
            detail = f"it fails on {height} x {width}: {cause}. Pad to a size that it takes, and crop the result"
            return _outcome("odd image sizes", False, detail)
    return _outcome("odd image sizes", True, " and ".join(f"{height} x {width}" for height, width in ODD_SIZES))


def _middle(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """The middle of each image, which is first mirrored outwards if it is too small."""
    lacking_rows = max(0, height - images.shape[-2])
    lacking_columns = max(0, width - images.shape[-1])
    padded = np.pad(images, [(0, 0), (0, 0), (0, lacking_rows), (0, lacking_columns)], "symmetric")
    top = (padded.shape[-2] - height) // 2
    left = (padded.shape[-1] - width) // 2
    return padded[..., top : top + height, left : left + width]
