"""The suite's own network, which reads the noise from its input and works in units of it.

The image is cut into overlapping DCT blocks. For each frequency, the local power of the flattest blocks gives the
noise there, so level and texture are both known and may vary across the image. A U-Net sees the coefficients
divided by that noise, and corrects a soft threshold on each. Untrained, it is already an adaptive DCT filter.

A least-squares estimate erases what it cannot tell from noise, and faint lesions are such. So some training patches are
shown twice, with and without faint blobs under the same noise, and the loss asks that the outputs differ by the blobs.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisers.info import Variant
from denoisers.interface import HU_PER_UNIT
from denoisers.methods.networks.faint_blobs import faint_blobs
from denoisers.methods.networks.layers import Network, Residual, conv, dct_matrix, join, resize

BLOCK = 6
STRIDE = 2
MARGIN = (BLOCK - STRIDE) // 2
CELL = 8  # the noise is read on a grid of this many pixels
BANDS = BLOCK * BLOCK  # a block's frequencies, row by row; band 0 is its mean
COARSE = [1, 2, BLOCK, BLOCK + 1, 2 * BLOCK]  # where anatomy shows first
MIDDLE = [2, 3, BLOCK + 1, BLOCK + 2, 2 * BLOCK, 2 * BLOCK + 1, 2 * BLOCK + 2, 3 * BLOCK]  # where any kernel has noise
LOG_BIAS = 0.63  # log σ less the mean of log|x|, for Gaussian x
MIN_POWER = 1e-5  # (0.6 HU)²
GAIN = 4.0  # on the layers that start at zero, so that they learn as fast as the rest

PAIRED_SHARE = 0.25  # of a batch's patches, which are repeats with blobs
QUIET_NOISE_HU = 16.0  # in more noise, keeping a blob keeps more noise too, so its weight falls by this power:
NOISE_POWER = 1.4
TYPICAL_SQUARED_ERROR = 0.0035  # which gives the lesions the same say beside a plain loss as beside the weighted one


def _blur(x: Tensor, *sides: int) -> Tensor:
    """A box filter of each of the sides in turn."""
    for side in sides:
        x = functional.avg_pool2d(x, side, stride=1, padding=side // 2, count_include_pad=False)
    return x


def _local_contrast(block_means: Tensor, log_level: Tensor) -> Tensor:
    """How far each block's mean is from its neighbours', in units of the noise."""
    return (block_means - _blur(block_means, 7)) * BLOCK / log_level.exp()


def _compressed(x: Tensor) -> Tensor:
    """Linear for small values, and a square root for large ones."""
    return x * torch.rsqrt(1 + x.abs() / 2)


def _threshold_logits(in_noise_units: Tensor) -> Tensor:
    """A soft threshold, before any learning: positive for a coefficient that is likely to be noise."""
    return 1.5 * (1.8 - (in_noise_units.square() + 0.3).log())


def _blocks(width: int) -> list[nn.Module]:
    return [Residual(conv(width, width), nn.SiLU(inplace=True), conv(width, width, 1)) for _ in range(2)]


def _halve(inputs: int, outputs: int) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 2, stride=2)


def _double(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 2, stride=2)


class NoiseAware(Network):
    """An adaptive DCT filter, corrected by a U-Net.

    Args:
        width: The channels of the U-Net's first level.
        lesion_weight: How much the loss asks that faint lesions be kept. At 0, PSNR is higher and they are erased.
    """

    full_width = 48
    side_multiple = CELL
    min_side = CELL
    # The control tells what the architecture adds from what its more varied training adds.
    controls = (Variant(name="randomised noise", method="redcnn", recipe={"randomised": True}),)
    basis: Tensor
    taper: Tensor

    def __init__(self, width: int | None = None, lesion_weight: float = 7.5) -> None:
        super().__init__(width, paper=False)
        self.lesion_weight = lesion_weight
        width = self.width
        dct = dct_matrix(BLOCK, like=torch.zeros(1))
        taper = torch.sin(torch.pi * (torch.arange(BLOCK) + 0.5) / BLOCK)
        self.register_buffer("basis", torch.kron(dct, dct).view(BANDS, 1, BLOCK, BLOCK), persistent=False)
        self.register_buffer("taper", torch.outer(taper, taper)[None, None], persistent=False)
        self.spectrum = nn.Sequential(conv(BANDS, 24, 1), nn.SiLU(), self.output_layer(conv(24, BANDS, 1)))
        self.head = nn.Sequential(conv(BANDS + 3, width, 1), *_blocks(width))
        self.down = nn.Sequential(_halve(width, 2 * width), *_blocks(2 * width))
        self.bottom = Residual(_halve(2 * width, 2 * width), *_blocks(2 * width), _double(2 * width, 2 * width))
        self.up = nn.Sequential(*_blocks(2 * width), _double(2 * width, width))
        self.tail = nn.Sequential(*_blocks(width))
        self.gate = self.output_layer(conv(width, BANDS, 1))
        self.shift = self.output_layer(conv(width, BANDS, 1))

    def body(self, x: Tensor) -> Tensor:
        coefficients = self._to_blocks(x)
        log_noise = self._log_noise(coefficients)
        noise = resize(log_noise.exp(), coefficients)
        log_level = resize(log_noise[:, MIDDLE].mean(1, keepdim=True), coefficients)
        block_means = coefficients[:, :1] / BLOCK
        in_noise_units = coefficients / noise

        bands = join(_local_contrast(block_means, log_level), in_noise_units[:, 1:])
        features = self.head(join(_compressed(bands), torch.tanh(block_means), block_means / 3, log_level + 1.5))
        features = self.tail(features + self.up(self.bottom(self.down(features))))

        removed_share = torch.sigmoid(_threshold_logits(in_noise_units) - GAIN * self.gate(features))
        is_detail = torch.arange(BANDS, device=x.device)[:, None, None] > 0
        change = self.shift(features) * noise - removed_share * coefficients * is_detail
        return x + self._to_image(change)

    def _log_noise(self, coefficients: Tensor) -> Tensor:
        """The log of each frequency's noise, for each cell."""
        cells = functional.avg_pool2d((coefficients.square() + MIN_POWER).log(), CELL // STRIDE)
        structure = cells[:, COARSE].mean(1, keepdim=True) - cells[:, 1:].mean(1, keepdim=True)
        flatness = torch.exp(-structure.clamp(0, 12))
        log_power = _blur(cells * flatness, 7, 3) / _blur(flatness, 7, 3)
        log_power = join(log_power[:, 1:2], log_power[:, 1:])  # a block's mean is anatomy, so the next band stands in
        spectrum_shape = (log_power - log_power.mean(1, keepdim=True)) / 2
        return (log_power + GAIN * self.spectrum(spectrum_shape)) / 2 + LOG_BIAS

    def _to_blocks(self, x: Tensor) -> Tensor:
        """The DCT of every block, with one channel for each band."""
        padded = functional.pad(x, (MARGIN, MARGIN, MARGIN, MARGIN), "reflect")
        return functional.conv2d(padded, self.basis, stride=STRIDE)

    def _to_image(self, coefficients: Tensor) -> Tensor:
        """Invert each block's DCT, and average the overlapping blocks under a taper."""
        total = functional.conv_transpose2d(coefficients, self.basis * self.taper, stride=STRIDE, padding=MARGIN)
        ones = torch.ones_like(coefficients[:1, :1])
        weights = functional.conv_transpose2d(ones, self.taper, stride=STRIDE, padding=MARGIN)
        return total / weights

    def loss(self, x: Tensor, target: Tensor) -> Tensor:
        """The pixels' error, and the error in the response to blobs. Repeats replace patches, so the budget holds."""
        if not self.lesion_weight:
            return super().loss(x, target)
        pairs = max(1, round(PAIRED_SHARE * len(x)))
        kept = max(pairs, len(x) - pairs)
        noise = x[:pairs] - target[:pairs]
        blobs = faint_blobs(target[:pairs], noise)
        targets = torch.cat([target[:kept], target[:pairs] + blobs])
        outputs = self(torch.cat([x[:kept], x[:pairs] + blobs]))
        pixel_loss = self.mean_error((outputs - targets).square(), targets, power=2)

        noise_hu = HU_PER_UNIT * noise.std((1, 2, 3), keepdim=True)
        weights = (QUIET_NOISE_HU / noise_hu.clamp(min=QUIET_NOISE_HU)) ** NOISE_POWER
        response_errors = (outputs[kept:] - outputs[:pairs] - blobs).square()
        lesion_loss = (weights * response_errors).sum() / blobs.square().sum().clamp(min=1e-3)
        lesion_weight = self.lesion_weight if self.weighted else self.lesion_weight * TYPICAL_SQUARED_ERROR
        return pixel_loss + lesion_weight * lesion_loss
