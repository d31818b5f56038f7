"""DFCNN: an image branch and a DCT branch, fused by a third network.

"Dual-domain fusion deep convolutional neural network for low-dose CT denoising", Journal of X-Ray Science and
Technology 31(4), 2023, doi:10.3233/XST-230020.
"""

import functools
import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisers.info import Variant
from denoisers.methods.networks.layers import (
    CBAM,
    Network,
    Residual,
    conv,
    conv_norm_relu,
    dct_matrix,
    join,
    resize,
    run_unet,
)

CHARBONNIER_EPSILON = 1e-3
EDGE_WEIGHT = 0.05


def _laplacian(x: Tensor) -> Tensor:
    """The finest level of a Laplacian pyramid, as in MPRNet's edge loss."""
    taps = x.new_tensor([0.05, 0.25, 0.4, 0.25, 0.05])
    kernel = torch.outer(taps, taps)[None, None]

    def blur(image: Tensor) -> Tensor:
        return functional.conv2d(functional.pad(image, (2, 2, 2, 2), "replicate"), kernel)

    even_pixels = torch.zeros_like(x[:1])
    even_pixels[..., ::2, ::2] = 4  # one pixel in four is kept
    return x - blur(blur(x) * even_pixels)


def _charbonnier(error: Tensor) -> Tensor:
    return (error.square() + CHARBONNIER_EPSILON**2).sqrt()


def _conv_tanh(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv(inputs, outputs), nn.Tanh())


def _attention(width: int) -> Residual:
    return Residual(_conv_tanh(width, width), conv(width, width), CBAM(width, 2))


def _stage(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_conv_tanh(inputs, outputs), _conv_tanh(outputs, outputs))


class _Dense(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        growth = width // 2
        self.first = _conv_tanh(width, growth)
        self.second = _conv_tanh(width + growth, growth)
        self.third = _conv_tanh(width + 2 * growth, width)

    def forward(self, x: Tensor) -> Tensor:
        features = join(x, self.first(x))
        return x + self.third(join(features, self.second(features)))


class _UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        channels = [factor * width for factor in (1, 3, 6, 8, 10)]
        going_down = itertools.pairwise([width, *channels])
        going_up = itertools.pairwise(reversed(channels))
        self.down = nn.ModuleList(_stage(inputs, outputs) for inputs, outputs in going_down)
        self.up = nn.ModuleList(_stage(coarse + fine, fine) for coarse, fine in going_up)

    def forward(self, x: Tensor) -> Tensor:
        return x + run_unet(self.down, self.up, x)


class _ImageBranch(nn.Module):
    """Four resolutions, each guided by the coarser one. The lists of layers run from coarse to fine."""

    def __init__(self, width: int, output_layer: nn.Module) -> None:
        super().__init__()

        def coarse_head() -> nn.Sequential:
            return nn.Sequential(
                _conv_tanh(1, width), _Dense(width), Residual(_conv_tanh(width, width), conv(width, width))
            )

        def fine_head() -> nn.Sequential:
            return nn.Sequential(_conv_tanh(1, width), _attention(width))

        self.heads = nn.ModuleList([coarse_head(), coarse_head(), fine_head(), fine_head()])
        self.merges = nn.ModuleList(_conv_tanh(2 * width, width) for _ in range(3))
        self.tails = nn.ModuleList(nn.Sequential(_UNet(width), _conv_tanh(width, width)) for _ in range(3))
        self.tails.append(nn.Sequential(_attention(width), output_layer))

    def forward(self, x: Tensor) -> Tensor:
        levels = [x]
        for _ in range(3):
            levels.append(functional.max_pool2d(levels[-1], 2))
        y = self.tails[0](self.heads[0](levels.pop()))
        for head, merge, tail in zip(self.heads[1:], self.merges, self.tails[1:], strict=True):
            features = head(levels.pop())
            y = tail(merge(join(features, resize(y, features))))
        return x + y


class DFCNN(Network):
    """The paper's network. ``dct``, ``combination`` and ``compound_loss`` turn off the parts that it ablates.

    >>> sum(p.numel() for p in DFCNN().parameters())
    20562581
    """

    full_width = 32
    min_side = 128
    patch = min_side
    ablations = (
        Variant(name="no DCT branch", settings={"dct": False}),
        Variant(name="no combination network", settings={"combination": False}),
        Variant(name="L1 loss alone", settings={"compound_loss": False}),
    )

    def __init__(
        self,
        width: int | None = None,
        paper: bool = False,
        dct: bool = True,
        combination: bool = True,
        compound_loss: bool = True,
    ) -> None:
        super().__init__(width, paper)
        self.compound_loss = compound_loss
        self.image = _ImageBranch(self.width, self.output_layer(conv(self.width, 1)))
        self.dct = self._dct_branch(self.width) if dct else None
        self.combination = self._combination_network(self.width) if combination else None

    def _dct_branch(self, width: int) -> nn.Sequential:
        layers: list[nn.Module] = [_conv_tanh(1, width), _conv_tanh(width, width)]
        layers += [_attention(width) for _ in range(4)]
        return nn.Sequential(*layers, CBAM(width, 2), self.output_layer(conv(width, 1)))

    def _combination_network(self, width: int) -> nn.Sequential:
        layers: list[nn.Module] = [conv(2, width)]
        for _ in range(6):
            layers += conv_norm_relu(width, width)
        return nn.Sequential(*layers, _attention(width), self.output_layer(conv(width, 1)))

    def _outputs(self, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The fused image, and each branch's own."""
        branch_outputs = [self.image(x)]
        if self.dct is not None:
            vertical = dct_matrix(x.shape[-2], x)
            horizontal = dct_matrix(x.shape[-1], x)
            # Into the DCT domain, through the branch, and back.
            branch_outputs.append(x + vertical.T @ self.dct(vertical @ x @ horizontal.T) @ horizontal)
        return self._fuse(branch_outputs), branch_outputs

    def _fuse(self, outputs: list[Tensor]) -> Tensor:
        """Without a DCT branch, the image branch's output is given twice."""
        first, second = outputs[0], outputs[-1]
        mean = (first + second) / 2
        if self.combination is None:
            return mean
        return mean + self.combination(join(first, second))

    def body(self, x: Tensor) -> Tensor:
        output, _ = self._outputs(x)
        return output

    def loss(self, x: Tensor, target: Tensor) -> Tensor:
        """L1 on each branch, and L1, Charbonnier and edge terms on the result."""
        target = self.prepared(target)
        output, branch_outputs = self._outputs(self.prepared(x))
        mean = functools.partial(self.mean_error, target=target, power=1)
        l1_loss = torch.stack([mean((image - target).abs()) for image in (output, *branch_outputs)]).sum()
        if not self.compound_loss:
            return l1_loss
        error = output - target
        edge_error = _laplacian(error)
        return l1_loss + mean(_charbonnier(error)) + EDGE_WEIGHT * mean(_charbonnier(edge_error))
