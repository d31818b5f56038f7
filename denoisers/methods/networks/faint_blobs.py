"""Random faint blobs, by which a network learns to keep lesions."""

import torch
from torch import Tensor

from denoisers.interface import HU_PER_UNIT

BLOBS_PER_PIXEL = 8 / 64**2
RADIUS_PIXELS = (2.5, 6.25)  # under noise of the usual grain
CONTRAST_HU = (10.0, 25.0)
MAX_STRETCH = 0.2  # of each axis
EDGE_STEEPNESS = 2.2  # for each pixel
MIN_HOST_HU = -180.0
# A network is not told the size of its pixels. But kernels are alike in mm, so finer pixels show a coarser grain.
USUAL_GRAIN_PIXELS = 0.6
GRAIN_FACTORS = (0.9, 2.0)


def faint_blobs(anatomy: Tensor, noise: Tensor) -> Tensor:
    """Bright and dark ellipses to add to ``(N, 1, H, W)`` patches, in HU/200. Air and lung get none."""
    count, _, height, width = anatomy.shape
    shape = (count, max(1, round(BLOBS_PER_PIXEL * height * width)), 1, 1)

    def uniform() -> Tensor:
        return torch.rand(shape).to(anatomy)  # drawn on the host, so that every device gets the same

    def log_uniform(low: float, high: float) -> Tensor:
        return low * (high / low) ** uniform()

    radii = log_uniform(*RADIUS_PIXELS) * (_grain_pixels(noise) / USUAL_GRAIN_PIXELS).clamp(*GRAIN_FACTORS)
    y = torch.arange(height).to(anatomy)[:, None] - height * uniform()
    x = torch.arange(width).to(anatomy) - width * uniform()
    stretch_y, stretch_x = (1 + MAX_STRETCH * (2 * uniform() - 1) for _ in range(2))
    distances = torch.hypot(y / stretch_y, x / stretch_x)
    contrasts = log_uniform(*CONTRAST_HU) * torch.sign(uniform() - 0.5) / HU_PER_UNIT
    blobs = (contrasts * torch.sigmoid(EDGE_STEEPNESS * (radii - distances))).sum(1, keepdim=True)
    return blobs * (anatomy > MIN_HOST_HU / HU_PER_UNIT)


def _grain_pixels(noise: Tensor) -> Tensor:
    """The σ of the Gaussian blur that would make neighbouring pixels of white noise as alike as these are."""
    patch = (1, 2, 3)
    centred = noise - noise.mean(patch, keepdim=True)
    along_x = (centred[..., 1:] * centred[..., :-1]).mean(patch, keepdim=True)
    along_y = (centred[..., 1:, :] * centred[..., :-1, :]).mean(patch, keepdim=True)
    correlation = (along_x + along_y) / 2 / (centred.square().mean(patch, keepdim=True) + 1e-6)
    return (-4 * correlation.clamp(0.01, 0.99).log()).rsqrt()
