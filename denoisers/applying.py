"""Running a method over the images of a stack or a scan."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ctsim.scan import PADDING_HU, Scan
from ctsim.support.errors import InputError
from ctsim.support.progress import progress_bar
from ctsim.support.seeds import derive_seed
from denoisers.interface import Context, Stack
from denoisers.needs import needs_projections, unmet_need

if TYPE_CHECKING:
    from denoisers.method import Method


class BadOutput(InputError):
    """A method returned something that is not a denoised image."""

    def __init__(self, check: str, detail: str) -> None:
        super().__init__(f"{check}: {detail}")
        self.check = check
        self.detail = detail


def apply(
    method: "Method",
    scan: Scan,
    *,
    keep: float | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = False,
) -> Scan:
    """Denoise every image of a scan. Padding outside the field stays as it is.

    Args:
        method: From :func:`denoisers.load_method`, or any :class:`denoisers.Method` that is ready for use.
        scan: A slice, a volume or a time series, in HU.
        keep: The share of the removed noise to put back, from 0 to 1. By default a quarter for the general model of
            ``noise-aware``, and otherwise none.
        seed: For a stochastic method. Each image gets a seed derived from it.
        device: ``"cpu"`` or ``"cuda"``. By default the best there is.
        progress: Whether to show a progress bar.

    Returns:
        The denoised scan, on the same grid.

    Raises:
        InputError: If the scan lacks what the method needs, or the method returns no valid image.

    >>> from denoisers import Method
    >>> scan = Scan(np.full((1, 8, 8), 40.0), spacing_mm=(3, 1, 1))
    >>> float(apply(Method(lambda hu: hu - 8), scan, keep=0.25, device="cpu").hu.mean())
    34.0
    """
    from ctsim.operators.backends import resolve_device

    keep = method.default_keep if keep is None else check_keep(keep)
    device = resolve_device(device)
    is_uneven_or_tilted = scan.origin is not None and bool(scan.origin.places or scan.origin.tilt_deg)
    acquisitions = _acquisitions(scan)
    slices = tuple(range(scan.frames.shape[1]))
    result = np.empty_like(scan.frames)
    with progress_bar(what="denoising", unit="slice", total=len(acquisitions) * len(slices), show=progress) as bar:
        for frames, acquisition in acquisitions:
            stack = Stack(
                low_dose=acquisition.frames,
                spacing_mm=scan.spacing_mm,
                slices=slices,
                times_s=acquisition.times_s,
                contiguous=not is_uneven_or_tilted,
            )
            adapted = method.for_scan(acquisition)
            for z, (denoised, _) in enumerate(denoise_stack(adapted, stack, seed, device)):
                result[frames, z] = blend(denoised, acquisition.frames[:, z], keep)
                _restore_padding(result[frames, z], acquisition.frames[:, z])
                bar.update()
    return scan.with_hu(result)


def _acquisitions(scan: Scan) -> list[tuple[slice, Scan]]:
    """The frames to denoise together: a whole time series, or else each frame alone, as it has its own noise."""
    if scan.is_time_series:
        return [(slice(None), scan)]
    return [(slice(number, number + 1), Scan(frame, scan.spacing_mm)) for number, frame in enumerate(scan.frames)]


def _restore_padding(images: np.ndarray, originals: np.ndarray) -> None:
    from ctsim.io.values import padding_mask

    for image, original in zip(images, originals, strict=True):
        image[padding_mask(original)] = PADDING_HU


def check_keep(keep: float) -> float:
    """Return ``keep`` if it is a share."""
    if not 0 <= keep <= 1:
        raise InputError(f"keep is the share of the removed noise to put back, from 0 to 1, not {keep:g}")
    return keep


def blend(denoised: np.ndarray, low_dose: np.ndarray, keep: float) -> np.ndarray:
    """Put back the share ``keep`` of what was removed."""
    if not keep:
        return denoised
    return denoised + np.float32(keep) * (low_dose - denoised)


def denoise_stack(
    method: "Method", stack: Stack, seed: object, device: str, tick: Callable[[], None] = lambda: None
) -> Iterator[tuple[np.ndarray, float]]:
    """For each of the stack's slices, its denoised frames ``(t, y, x)`` and the seconds that one frame took.

    Each image's seed is derived from ``seed``. ``tick`` is called before each call of the method.
    """
    reason = unmet_need(method.needs, series=len(stack.low_dose) > 1, simulated=stack.projections is not None)
    if reason:
        raise InputError(f"the method cannot run on this scan: {reason}")
    for z in stack.slices:
        result = np.empty(stack.low_dose[:, z].shape, np.float32)
        seconds = 0.0
        for frame in range(len(result)):
            context = Context(spacing_mm=stack.spacing_mm, seed=derive_seed(seed, frame, z), device=device)
            context = _with_needs(context, method.needs, stack, frame, z)
            image = np.array(stack.low_dose[frame, z])  # a copy, which the method may overwrite
            tick()
            start = time.perf_counter()
            returned = method.denoise(image, context)
            seconds += time.perf_counter() - start
            output = _as_image(returned, image.shape, context)
            if output.ndim == 3:  # the whole series at once
                result[:] = output
                break
            result[frame] = output
        yield result, seconds / len(result)


def _with_needs(context: Context, needs: tuple[str, ...], stack: Stack, frame: int, z: int) -> Context:
    if "neighbours" in needs:
        context = replace(context, neighbours=stack.neighbours(frame, z))
    if "series" in needs:
        context = replace(context, series=np.array(stack.low_dose[:, z]), frame=frame, times_s=stack.times_s)
    if "spectrum" in needs:
        from ctsim.reduction.estimate import estimate_noise

        context = replace(context, spectrum=estimate_noise(Scan(stack.low_dose[frame, z], stack.spacing_mm)))
    if stack.projections and needs_projections(needs):
        projections, index = stack.projections(frame, z)
        if "sinogram" in needs:
            context = replace(context, projections=projections, slice=index)
        if "halves" in needs:
            even, odd = projections.halves()
            context = replace(context, halves=(even[index], odd[index]))
    return context


def _as_image(returned: Any, shape: tuple[int, ...], context: Context) -> np.ndarray:
    """What a method returned, checked, as a float32 image or series. A sinogram is reconstructed."""
    output = _as_real_array(returned)
    projections = context.projections
    is_sinogram = projections is not None and output.shape == projections.sinogram.shape
    is_series = context.series is not None and output.shape == context.series.shape
    if not (output.shape == shape or is_sinogram or is_series):
        raise BadOutput(
            "shape",
            f"it returned {output.shape} for an image of {shape}. Drop batch and channel axes, and pad "
            "then crop if the method needs certain sizes",
        )
    output = output.astype(np.float32, copy=False)
    if not np.isfinite(output).all():
        count = np.count_nonzero(~np.isfinite(output))
        raise BadOutput(
            "finite values",
            f"it returned {count} NaN or infinite value(s). Look for a division by zero or a logarithm of HU",
        )
    if projections is not None and is_sinogram:
        return projections.reconstruct(output)[context.slice]
    return output


def _as_real_array(returned: Any) -> np.ndarray:
    if hasattr(returned, "detach"):  # a torch tensor
        returned = returned.detach().float().cpu().numpy()
    output = np.asarray(returned)
    if output.dtype.kind not in "fiu":
        kind = output.dtype if isinstance(returned, np.ndarray) else type(returned).__name__
        raise BadOutput("shape", f"it returned {kind}, not an array of real numbers. Return the denoised image")
    return output
