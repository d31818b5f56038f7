"""What the built-in networks share.

Two things in a network's code are more than style. A layer's attribute names its weights in stored files. And a tensor
that is given a name stays in memory until its function returns, which shows in the peak that a run reports.
"""

import math
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctsim.support.errors import InputError
from denoisers.interface import HU_PER_UNIT
from denoisers.training.losses import weighted_mean

MIN_WIDTH = 2
MAX_WIDTH = 1024
SOBEL = torch.tensor([[-1.0, -2, -1], [0, 0, 0], [1, 2, 1]])


class Network(nn.Module):
    """Maps HU/200 to HU/200 at any image size. Subclasses give ``full_width`` and ``body``.

    Args:
        width: The channels of the first layers, which the others follow. None means the published ``full_width``.
        paper: Whether to use the published intensity scale, initialisation and output. Otherwise the network starts
            as the identity: its last layer is zero, the input is added back, and there is no final activation.
    """

    full_width: int
    side_multiple = 1  # `body` needs sides that are multiples of this
    min_side = 1
    paper_range_hu = (-1024.0, 3072.0)  # mapped to [0, 1]
    weighted = False  # the training loop sets it from the recipe
    # Buffers that the first release's weights lack, with the values under which those give the images that they gave
    released_buffers: ClassVar[dict[str, float]] = {}

    def __init__(self, width: int | None, paper: bool) -> None:
        super().__init__()
        if width is None:
            width = self.full_width
        if not (isinstance(width, int) and MIN_WIDTH <= width <= MAX_WIDTH):
            raise InputError(f"width must be a whole number from {MIN_WIDTH} to {MAX_WIDTH}, not {width!r}")
        self.width = width
        self.paper = paper

    def body(self, x: Tensor) -> Tensor:
        """Denoise images that are already padded and on the network's own scale."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        """Denoise ``(N, 1, H, W)``."""
        rows, columns = x.shape[-2:]
        y = self.body(self.prepared(x))[..., :rows, :columns]
        return self.unscaled(y)

    def loss(self, x: Tensor, target: Tensor) -> Tensor:
        """The mean squared error on the network's own scale."""
        target = self.prepared(target)
        return self.mean_error((self.body(self.prepared(x)) - target).square(), target, power=2)

    def mean_error(self, errors: Tensor, target: Tensor, power: int) -> Tensor:
        """Average absolute errors, raised to ``power``, as the recipe asks. Both are on the network's own scale."""
        if not self.weighted:
            return errors.mean()
        low, high = self.paper_range_hu
        unit = (high - low) / HU_PER_UNIT if self.paper else 1
        return weighted_mean(errors * unit**power, self.unscaled(target), power)

    def prepared(self, x: Tensor) -> Tensor:
        """HU/200 as ``body`` takes it."""
        return self.scaled(self.padded(x))

    def scaled(self, x: Tensor) -> Tensor:
        """From HU/200 to the network's own scale."""
        if not self.paper:
            return x
        low, high = self.paper_range_hu
        return (x * HU_PER_UNIT - low) / (high - low)

    def unscaled(self, y: Tensor) -> Tensor:
        """From the network's own scale to HU/200."""
        if not self.paper:
            return y
        low, high = self.paper_range_hu
        return (y * (high - low) + low) / HU_PER_UNIT

    def padded(self, x: Tensor) -> Tensor:
        """``x`` mirrored at its far edges up to a size that ``body`` takes."""
        for axis in (-2, -1):
            side = x.shape[axis]
            wanted = math.ceil(max(side, self.min_side) / self.side_multiple) * self.side_multiple
            if wanted > side:  # by index, because torch cannot pad an image by more than its own size
                index = torch.arange(wanted, device=x.device) % (2 * side)
                mirrored = torch.minimum(index, 2 * side - 1 - index)
                x = x.index_select(axis, mirrored)
        return x

    def output_layer(self, layer: nn.Module) -> nn.Module:
        """Mark a layer whose output is added to the input. It starts at zero, unless the network is the paper's."""
        if not self.paper:
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)
        return layer


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """A convolution padded to keep the size."""
    return nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=bias)


def conv_norm_relu(inputs: int, outputs: int) -> list[nn.Module]:
    """A 3×3 convolution, a batch norm and a ReLU, as separate layers."""
    return [conv(inputs, outputs), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def join(*features: Tensor) -> Tensor:
    """Concatenate channels, keeping the channels-last layout that convolutions are fastest in."""
    channels_last = [one.permute(0, 2, 3, 1) for one in features]
    return torch.cat(channels_last, dim=3).permute(0, 3, 1, 2)


def resize(x: Tensor, like: Tensor, align_corners: bool = False) -> Tensor:
    """Bilinear resampling to another tensor's size."""
    return functional.interpolate(x, like.shape[-2:], mode="bilinear", align_corners=align_corners)


def run_unet(down: nn.ModuleList, up: nn.ModuleList, x: Tensor, align_corners: bool = False) -> Tensor:
    """Run a U-Net's stages, with max pooling on the way down, and resampling and skip connections on the way up."""
    skips = [down[0](x)]
    for stage in down[1:]:
        skips.append(stage(functional.max_pool2d(skips[-1], 2)))
    y = skips.pop()
    for stage in up:
        y = stage(join(resize(y, skips[-1], align_corners), skips.pop()))
    return y


def dct_matrix(size: int, like: Tensor) -> Tensor:
    """The orthonormal DCT-II, with one basis function a row, in the type and on the device of ``like``."""
    index = torch.arange(size, dtype=torch.float64, device=like.device)
    matrix = torch.cos(torch.pi * index[:, None] * (index + 0.5) / size) * (2 / size) ** 0.5
    matrix[0] /= 2**0.5
    return matrix.to(like)


class Residual(nn.Sequential):
    """Layers with their input added to their output."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class CBAM(nn.Module):
    """Channel attention, then spatial attention.

    Woo and others, "CBAM: Convolutional block attention module", ECCV 2018.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.perceptron = nn.Sequential(
            nn.Linear(channels, hidden, bias=False), nn.ReLU(), nn.Linear(hidden, channels, bias=False)
        )
        self.spatial = conv(2, 1, 7, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        channel_peaks = functional.adaptive_max_pool2d(x, 1).flatten(1)
        x = x * self._channel_weights(x.mean((2, 3)), channel_peaks)
        return x * self._pixel_weights(x)

    def _channel_weights(self, means: Tensor, peaks: Tensor) -> Tensor:
        return torch.sigmoid(self.perceptron(means) + self.perceptron(peaks))[:, :, None, None]

    def _pixel_weights(self, x: Tensor) -> Tensor:
        means_and_peaks = join(x.mean(1, keepdim=True), x.max(1, keepdim=True).values)
        return torch.sigmoid(self.spatial(means_and_peaks))


class SobelEdges(nn.Module):
    """The image beside Sobel responses in four directions, each with a learned scale and bias."""

    kernels: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        diagonal = torch.tensor([[-2.0, -1, 0], [-1, 0, 1], [0, 1, 2]])
        directions = torch.stack([SOBEL.to(diagonal), SOBEL.T.to(diagonal), diagonal, diagonal.flip(0)])
        self.register_buffer("kernels", directions[torch.arange(channels) % 4, None], persistent=False)
        self.scale = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        kernels = self.kernels * self.scale[:, None, None, None]
        return join(x, functional.conv2d(x, kernels, self.bias, padding=1))
