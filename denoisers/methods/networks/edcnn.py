"""EDCNN.

Liang and others, "EDCNN: Edge enhancement-based densely connected network with compound loss for low-dose CT
denoising", IEEE International Conference on Signal Processing, 2020.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ctsim.support.errors import InputError
from denoisers.methods.networks.layers import Network, SobelEdges, conv, join

BLOCKS = 8
FEATURE_MODEL = "microsoft/resnet-50"
PERCEPTUAL_WEIGHT = 0.01


class EDCNN(Network):
    """Eight blocks that each see the image's edges. ``perceptual`` adds the ResNet-50 term to the loss."""

    full_width = 32

    def __init__(self, width: int | None = None, paper: bool = False, perceptual: bool = False) -> None:
        super().__init__(width, paper)
        self.perceptual = perceptual
        self.note = "" if perceptual else "MSE in place of the perceptual loss"
        self.edges = SobelEdges(self.width)
        self.blocks = nn.ModuleList(self._block(number) for number in range(BLOCKS))

    def _block(self, number: int) -> nn.Sequential:
        inputs = self.width + 1  # the edges and the image
        if number > 0:
            inputs += self.width  # and the previous block's features
        mixing = conv(inputs, self.width, 1)
        if number < BLOCKS - 1:
            output: nn.Module = conv(self.width, self.width)
        else:
            output = self.output_layer(conv(self.width, 1))
        return nn.Sequential(mixing, nn.LeakyReLU(inplace=True), output)

    def body(self, x: Tensor) -> Tensor:
        edges = self.edges(x)
        y = self.blocks[0](edges)
        for block in self.blocks[1:]:
            y = block(join(edges, functional.leaky_relu(y)))
        return functional.leaky_relu(x + y) if self.paper else x + y

    def loss(self, x: Tensor, target: Tensor) -> Tensor:
        """The mean squared error, and with ``perceptual`` that of ResNet-50's features too."""
        output = self.body(self.prepared(x))
        target = self.prepared(target)
        pixel_loss = self.mean_error((output - target).square(), target, power=2)
        if not self.perceptual:
            return pixel_loss
        stages = zip(_features(output), _features(target), strict=True)
        feature_losses = [functional.mse_loss(found, wanted) for found, wanted in stages]
        return pixel_loss + PERCEPTUAL_WEIGHT * torch.stack(feature_losses).mean()


def _features(image: Tensor) -> tuple[Tensor, ...]:
    """The outputs of ResNet-50's four stages."""
    model = _feature_model().to(image.device)
    as_rgb = image.expand(-1, 3, -1, -1)
    return model(as_rgb, output_hidden_states=True).hidden_states[1:]


@functools.cache
def _feature_model() -> Any:
    try:
        from transformers import ResNetModel
    except ImportError:
        raise InputError(
            "EDCNN's perceptual loss needs transformers: pip install 'lowdose-ct-suite[perceptual]'"
        ) from None
    return ResNetModel.from_pretrained(FEATURE_MODEL, use_safetensors=True).eval().requires_grad_(False)
