"""What the stored numbers mean: padding, and values that are not HU."""

import functools

import numpy as np

from ctsim.errors import InputError
from ctsim.scan import PADDING_HU

FAR_BELOW_AIR_HU = -1800.0


def replace_padding(image: np.ndarray, tagged: tuple[float, float] | None = None) -> None:
    """Set the constant fill outside the field to -1024 HU, in place. ``tagged`` is the header's range for it, in HU."""
    if min(image.shape) < 8:
        return
    corners = image[:2, :2], image[:2, -2:], image[-2:, :2], image[-2:, -2:]
    fills = [float(corner[0, 0]) for corner in corners if (corner == corner[0, 0]).all()]
    for fill in set(fills) - {PADDING_HU}:
        if fill < PADDING_HU:
            image[image == fill] = PADDING_HU
        elif fills.count(fill) == 4 and (tagged == (fill, fill) or _fills_only_the_corners(image, fill)):
            import cv2

            # The value is one that tissue or air can have, so only what touches a corner is padding.
            regions = cv2.connectedComponents((image == fill).view(np.uint8), connectivity=4)[1]
            image[np.isin(regions, regions[[0, 0, -1, -1], [0, -1, 0, -1]])] = PADDING_HU
    if (not fills and max(corner.max() for corner in corners) < FAR_BELOW_AIR_HU) or min(
        fills, default=0
    ) < FAR_BELOW_AIR_HU:
        image[image < FAR_BELOW_AIR_HU] = PADDING_HU  # lossy compression ripples the fill
    if tagged and tagged[0] < PADDING_HU:
        image[(image >= tagged[0]) & (image <= min(tagged[1], PADDING_HU))] = PADDING_HU


def padding_mask(image: np.ndarray) -> np.ndarray:
    """The padding of a loaded image. Lone pixels of -1024 HU, as in noisy air, are not padding."""
    import cv2

    return cv2.morphologyEx((image == PADDING_HU).view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)).view(bool)


def _fills_only_the_corners(image: np.ndarray, fill: float) -> bool:
    outside, inside = _rings(image.shape)
    return bool(len(outside[0]) and (image[inside] == fill).mean() < 0.6 and (image[outside] == fill).all())


@functools.lru_cache(4)
def _rings(shape: tuple[int, int]) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    y, x = np.ogrid[: shape[0], : shape[1]]
    beyond = np.hypot(y - (shape[0] - 1) / 2, x - (shape[1] - 1) / 2) - max(shape) / 2
    return np.nonzero((beyond > 3) & (beyond < 5)), np.nonzero((beyond > -5) & (beyond < -3))


def check_hounsfield(hu: np.ndarray, stored: np.dtype) -> None:
    """Refuse the usual conversions that lose HU, in formats that do not name their unit."""
    sample = hu[..., ::4, ::4] if hu.size > 1 << 16 else hu
    low, high = float(sample.min()), float(sample.max())
    if stored.kind not in "iuf":
        raise InputError(f"is not in HU: its values are of type {stored}")
    if low < 0 or low == high:
        return
    if high <= 1:
        raise InputError(f"is not in HU: its values run from {low:g} to {high:g}, as in a mask or a normalised image")
    if stored.itemsize == 1:
        raise InputError("is not in HU: it holds 8-bit values, as a windowed picture does")
    if ((sample > 880) & (sample < 1150)).mean() > 0.08 and (sample < 150).mean() > 0.02:
        raise InputError("is not in HU: air lies near 0 and tissue near 1000, so the offset of -1024 is missing")
