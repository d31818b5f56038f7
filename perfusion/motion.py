"""The head's motion: corrected in plane, and measured through it."""

import cv2
import numpy as np

from ctsim.scan import PADDING_HU
from ctsim.support.cli import log
from ctsim.support.errors import InputError

SPOILING_MM = 1.0  # of movement through the plane
MIN_MOTION_PIXELS = 0.1  # under this, resampling would blur more than it mends
REGISTRATION_PIXEL_MM = 1.5
BONE_HU = 500
MIN_BONE_SHARE = 0.002  # of the voxels, for there to be a skull
ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 60, 1e-7)
ECC_BLUR_PIXELS = 5


def correct_motion(hu: np.ndarray, spacing_mm: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Align every frame to the first by one in-plane shift and turn, and give each one's movement in mm."""
    movements_mm = np.zeros(len(hu))
    if not _has_skull(hu[0]):
        log.warning("warning: motion was not corrected, because the series shows no skull")
        return hu, movements_mm
    corrected = hu
    for frame, warp in enumerate(_warps_to_first(hu, spacing_mm), start=1):
        moved_pixels = _movement(warp, *hu.shape[-2:])
        movements_mm[frame] = moved_pixels * spacing_mm[-1]
        if moved_pixels > MIN_MOTION_PIXELS:
            if corrected is hu:  # a still series is never copied
                corrected = hu.copy()
            corrected[frame] = [_unwarped(plane, warp) for plane in hu[frame]]
    return corrected, movements_mm


def _has_skull(frame: np.ndarray) -> bool:
    return bool((frame > BONE_HU).mean() >= MIN_BONE_SHARE)


def _warps_to_first(hu: np.ndarray, spacing_mm: tuple[float, ...]) -> list[np.ndarray]:
    """For each later frame, the 2×3 matrix from a pixel ``(x, y, 1)`` of the first frame to its place there."""
    height, width = hu.shape[-2:]
    # Frames are registered small and with square pixels, in which a turn is a rigid motion.
    shrink = max(1, round(REGISTRATION_PIXEL_MM / spacing_mm[-1]))
    small_width = width // shrink
    small_height = round(height * spacing_mm[-2] / spacing_mm[-1] / shrink)
    scale_x = width / small_width
    scale_y = height / small_height
    to_full = np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])

    template = _outline(hu[0], small_width, small_height)
    warp = np.eye(2, 3, dtype=np.float32)  # each frame starts from the one before
    warps = []
    for frame in range(1, len(hu)):
        outline = _outline(hu[frame], small_width, small_height)
        try:
            _, warp = cv2.findTransformECC(
                template, outline, warp, cv2.MOTION_EUCLIDEAN, ECC_CRITERIA, None, ECC_BLUR_PIXELS
            )  # type: ignore[call-overload]
        except cv2.error:
            raise InputError(
                f"frame {frame + 1} cannot be aligned with the first. Remove it, or use --no-motion"
            ) from None
        homogeneous = np.vstack([warp, (0, 0, 1)])
        warps.append((to_full @ homogeneous @ np.linalg.inv(to_full))[:2])
    return warps


def _outline(frame: np.ndarray, width: int, height: int) -> np.ndarray:
    """One small image of the head's outline and its bone, with the range that contrast moves through flattened."""
    small = np.stack([cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA) for plane in frame])
    air = np.minimum(small, 0)
    bone = np.maximum(small - BONE_HU, 0)
    return (air + bone).mean(axis=0)


def _movement(warp: np.ndarray, height: int, width: int) -> float:
    """How far a warp moves the corners of the image's middle half, at most, in pixels."""
    xs = np.array([0.25, 0.25, 0.75, 0.75]) * width
    ys = np.array([0.25, 0.75, 0.25, 0.75]) * height
    corners = np.stack([xs, ys, np.ones(4)])
    return np.linalg.norm(warp @ corners - corners[:2], axis=0).max()


def _unwarped(plane: np.ndarray, warp: np.ndarray) -> np.ndarray:
    height, width = plane.shape
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane, warp, (width, height), flags=flags, borderValue=PADDING_HU)


def through_plane_movements(hu: np.ndarray, spacing_mm: tuple[float, ...]) -> np.ndarray | None:
    """How far each frame has moved along z from the first, or None without a skull in two slices or more.

    A small shift changes the head's outline by that shift times its gradient along z. A nod moves the front and the
    back in opposite ways, so the shift is fitted as a plane, and its largest size on the outline is returned.
    """
    if hu.shape[1] < 2 or not _has_skull(hu[0]):
        return None
    shrink = max(1, round(2 * REGISTRATION_PIXEL_MM / spacing_mm[-1]))
    height, width = (size // shrink for size in hu.shape[-2:])

    def outlines(frame: np.ndarray) -> np.ndarray:
        return np.stack([cv2.GaussianBlur(_outline(plane[None], width, height), (0, 0), 1.5) for plane in frame])

    first = outlines(hu[0])
    gradient = np.gradient(first, spacing_mm[0], axis=0)
    is_edge = np.abs(gradient) > 0.1 * np.abs(gradient).max()
    if not is_edge.any():
        return None
    _, y, x = np.nonzero(is_edge)
    plane_terms = np.stack([np.ones(len(y)), y - y.mean(), x - x.mean()], axis=1)
    to_plane = np.linalg.pinv(plane_terms * gradient[is_edge][:, None])
    return np.array([np.abs(plane_terms @ (to_plane @ (outlines(frame) - first)[is_edge])).max() for frame in hu])
