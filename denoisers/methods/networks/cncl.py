"""Content-noise complementary learning (CNCL).

Geng and others, "Content-noise complementary learning for medical image denoising", IEEE Transactions on Medical
Imaging 41(2), 2022.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn

from denoisers.methods.networks.layers import Network, conv, conv_norm_relu, join, run_unet

L1_WEIGHT = 100  # against the adversarial term
TYPICAL_ERROR = 0.05  # which gives the weighted term, a logarithm, the plain one's gradient
MIN_VARIANCE = 1e-4


def _stage(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(*conv_norm_relu(inputs, hidden), *conv_norm_relu(hidden, outputs))


class _UNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            [
                _stage(1, width, width),
                _stage(width, 2 * width, 2 * width),
                _stage(2 * width, 4 * width, 4 * width),
                _stage(4 * width, 8 * width, 8 * width),
                _stage(8 * width, 16 * width, 8 * width),
            ]
        )
        self.tail = conv(width // 2, 1)
        self.up = nn.ModuleList(
            [
                _stage(16 * width, 8 * width, 4 * width),
                _stage(8 * width, 4 * width, 2 * width),
                _stage(4 * width, 2 * width, width),
                conv(2 * width, width // 2),
            ]
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.tail(run_unet(self.down, self.up, x, align_corners=True))


def _patch_discriminator(width: int) -> nn.Sequential:
    """Judges the content, the noise and the input, as three channels."""
    layers: list[nn.Module] = [nn.Conv2d(3, width, 4, stride=2, padding=1), nn.LeakyReLU(0.2)]
    for channels in (width, 2 * width, 4 * width):
        layers.append(nn.Conv2d(channels, 2 * channels, 4, stride=2, padding=1))
        layers.append(nn.InstanceNorm2d(2 * channels))
        layers.append(nn.LeakyReLU(0.2))
    return nn.Sequential(*layers, nn.ZeroPad2d((2, 1, 2, 1)), nn.Conv2d(8 * width, 1, 4, bias=False))


class CNCL(Network):
    """One U-Net predicts the content and one the noise; a patch discriminator judges them together."""

    full_width = 64
    side_multiple = 16
    min_side = 32
    released_buffers: ClassVar = {"hu_per_unit": 1.0}
    hu_per_unit: Tensor

    def __init__(self, width: int | None = None, paper: bool = False) -> None:
        super().__init__(width, paper)
        self.content = _UNet(self.width)
        self.noise = _UNet(self.width)
        self.fusion = conv(2, 1, 1)
        self.discriminator = _patch_discriminator(self.width)
        low, high = self.paper_range_hu
        self.register_buffer("hu_per_unit", torch.tensor(high - low))
        if paper:
            self._initialise_as_published()
        else:
            for layer in (self.content.tail, self.noise.tail, self.fusion):
                self.output_layer(layer)
            nn.init.constant_(self.fusion.weight, 0.5)

    def _initialise_as_published(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.normal_(layer.weight, mean=0.0, std=0.02)
            elif isinstance(layer, nn.BatchNorm2d):
                nn.init.normal_(layer.weight, mean=1.0, std=0.02)

    def _normalisation(self, x: Tensor) -> tuple[Tensor | float, Tensor | float]:
        """What to subtract and divide by. The published code takes each image's mean and its variance, in HU."""
        if not self.paper:
            return 0.0, 1.0
        variance = x.var((2, 3), keepdim=True).clamp(min=MIN_VARIANCE)
        return x.mean((2, 3), keepdim=True), variance * self.hu_per_unit

    def _predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The denoised image, and the noise."""
        content = self.content(x)
        noise = self.noise(x)
        if not self.paper:
            content = x + content
        return self.fusion(join(content, x - noise)), noise

    def body(self, x: Tensor) -> Tensor:
        mean, spread = self._normalisation(x)
        denoised, _ = self._predict((x - mean) / spread)
        return denoised * spread + mean

    def parameter_groups(self) -> list[Iterable[nn.Parameter]]:
        """The generator and the discriminator each get an optimiser."""
        generator = [*self.content.parameters(), *self.noise.parameters(), *self.fusion.parameters()]
        return [generator, self.discriminator.parameters()]

    def training_step(self, x: Tensor, target: Tensor, steps: Sequence[Callable[[Tensor], None]]) -> Tensor:
        """One least-squares GAN step for each, with an L1 term on content and noise."""
        step_generator, step_discriminator = steps
        x = self.prepared(x)
        reference = self.prepared(target)
        mean, spread = self._normalisation(x)
        x = (x - mean) / spread
        target = (reference - mean) / spread
        denoised, noise = self._predict(x)
        fake = join(denoised, noise, x)
        real = join(target, x - target, x)

        adversarial_loss = (self.discriminator(fake) - 1).square().mean()
        errors = (fake[:, :2] - real[:, :2]).abs().mean(1, keepdim=True)
        l1_weight = L1_WEIGHT * TYPICAL_ERROR if self.weighted else L1_WEIGHT
        generator_loss = adversarial_loss + l1_weight * self.mean_error(errors, reference, power=1)
        step_generator(generator_loss)

        real_scores, fake_scores = self.discriminator(torch.cat([real, fake.detach()])).chunk(2)
        discriminator_loss = ((real_scores - 1).square().mean() + fake_scores.square().mean()) / 2
        step_discriminator(discriminator_loss)
        return generator_loss
