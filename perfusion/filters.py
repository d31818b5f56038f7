"""Smoothing and morphology, with sizes in mm."""

import cv2
import numpy as np
import scipy.ndimage

from ctsim.support.threads import thread_map

FWHM_PER_SIGMA = 2.3548


def smooth(images: np.ndarray, fwhm_mm: float, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """An in-plane Gaussian blur of ``(…, y, x)``."""
    if fwhm_mm <= 0:
        return images
    sigma_y, sigma_x = fwhm_mm / FWHM_PER_SIGMA / np.array(spacing_mm[-2:])
    kernel_size = [2 * int(np.ceil(3 * sigma)) + 1 for sigma in (sigma_x, sigma_y)]
    planes = images.reshape(-1, *images.shape[-2:]).astype(np.float32, copy=False)
    result = np.empty(planes.shape, np.float32)

    def blur(number: int) -> None:
        cv2.GaussianBlur(planes[number], kernel_size, sigmaX=sigma_x, dst=result[number], sigmaY=sigma_y)

    thread_map(blur, range(len(planes)))
    return result.reshape(images.shape)


def smooth_across_slices(volume: np.ndarray, fwhm_mm: float, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """A Gaussian blur of ``(z, y, x)`` along all three axes."""
    in_plane = smooth(volume, fwhm_mm, spacing_mm)
    if fwhm_mm <= 0 or len(volume) == 1:
        return in_plane
    return scipy.ndimage.gaussian_filter1d(in_plane, fwhm_mm / FWHM_PER_SIGMA / spacing_mm[0], axis=0, truncate=3)


def morph(mask: np.ndarray, operation: int, radius_mm: float, spacing_mm: tuple[float, ...]) -> np.ndarray:
    """An OpenCV morphological operation by a disc, slice by slice."""
    radius_y, radius_x = (max(1, round(radius_mm / pixel_mm)) for pixel_mm in spacing_mm[-2:])
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius_x + 1, 2 * radius_y + 1))
    planes = [cv2.morphologyEx(plane.astype(np.uint8), operation, disc) for plane in mask]
    return np.stack(planes).astype(bool)


def fill_holes(mask: np.ndarray) -> np.ndarray:
    """Fill what each slice of a mask encloses."""
    filled = np.zeros(mask.shape, np.uint8)
    for plane, target in zip(mask, filled, strict=True):
        outlines, _ = cv2.findContours(plane.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(target, outlines, contourIdx=-1, color=1, thickness=cv2.FILLED)
    return filled.astype(bool)
