"""Where in a slice a faint lesion can be put."""

import cv2
import numpy as np

HOST_HU = (-20, 200)  # water, muscle, brain and the solid organs
SMOOTHING_MM = 1.5
DEPTH_MM = 6.0  # a site's centre has only host tissue this near
MAX_RANGE_HU = 50.0  # within that distance


def host_mask(hu: np.ndarray, pixel_mm: float) -> np.ndarray:
    """The pixels that lie well inside even soft tissue."""
    smooth = cv2.GaussianBlur(hu, (0, 0), SMOOTHING_MM / pixel_mm)
    side = 2 * round(DEPTH_MM / pixel_mm) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    lowest = cv2.erode(smooth, disc)
    highest = cv2.dilate(smooth, disc)
    return (lowest > HOST_HU[0]) & (highest < HOST_HU[1]) & (highest - lowest < MAX_RANGE_HU)


def fullest_square(mask: np.ndarray, side: int, margin: int) -> tuple[slice, slice]:
    """The square whose inside, without a margin, holds most of a mask. It is smaller if the image is."""
    height, width = (min(side, size) for size in mask.shape)
    inner = (max(width - 2 * margin, 1), max(height - 2 * margin, 1))
    counts = cv2.boxFilter(mask.astype(np.float32), -1, inner, anchor=(0, 0), normalize=False)
    by_corner = counts[margin:, margin:][: mask.shape[0] - height + 1, : mask.shape[1] - width + 1]
    top, left = np.unravel_index(by_corner.argmax(), by_corner.shape) if by_corner.size else (0, 0)
    return slice(int(top), int(top) + height), slice(int(left), int(left) + width)


def scatter_sites(mask: np.ndarray, apart_pixels: int, rng: np.random.Generator) -> list[tuple[int, int]]:
    """Random ``(y, x)`` in a mask, until no more fit that far apart."""
    is_free = mask.astype(np.uint8)
    sites = []
    for y, x in rng.permutation(np.argwhere(mask)).tolist():
        if is_free[y, x]:
            sites.append((y, x))
            cv2.circle(is_free, (x, y), apart_pixels, 0, cv2.FILLED)
    return sites
