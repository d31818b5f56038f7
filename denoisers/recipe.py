"""How a network is trained."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

WARM_UP_SHARE = 0.1  # of a one-cycle schedule, in which the rate rises


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The settings of the training loop, which a protocol's ``[training.recipe]`` may change.

    The defaults are the suite's one recipe for short training. The paper protocols set the rest.

    Attributes:
        patch: The side of a training patch, in pixels. A module's own ``patch`` raises it.
        batch_pixels: The pixels in one batch.
        optimiser: Adam, or Adam with weight decay.
        rate: The highest learning rate.
        betas: Adam's decay rates for the gradient and for its square.
        schedule: How the learning rate changes.
        halve_at_step: The step from which a constant schedule's rate is halved.
        halve_at_epoch: The same, as an epoch.
        clip_norm: The largest norm of the gradient. None or 0 turns clipping off.
        augment: Whether patches are flipped and turned.
        weighted: Whether the loss weights soft tissue most, and every dose alike. A module's own loss is left alone.
        vessels: Whether small enhanced vessels are painted into patches.
        randomised: Whether to vary dose, kernel, pixel size and anatomy. A module's own ``randomised`` sets it too.
        synthetic_share: The share of randomised patches that get made-up noise. The rest keep the scanner's.
        epochs: The length of training, in place of the pixel budget.
        patches_per_image: Patches in one epoch. By default as many as cover the image.

    >>> Recipe(schedule="constant", rate=0.001, halve_at_step=50).rate_at(60, steps=100)
    0.0005
    """

    patch: int = 64
    batch_pixels: int = 16384
    optimiser: Literal["adam", "adamw"] = "adam"
    rate: float = 2e-3
    betas: tuple[float, float] = (0.9, 0.99)
    schedule: Literal["one-cycle", "constant", "cosine"] = "one-cycle"
    halve_at_step: int | None = None
    halve_at_epoch: int | None = None
    clip_norm: float | None = 1.0
    augment: bool = True
    weighted: bool = False
    vessels: bool = True
    randomised: bool = False
    synthetic_share: float = 0.25
    epochs: float | None = None
    patches_per_image: int | None = None

    def changes(self) -> dict[str, Any]:
        """The fields that differ from the defaults."""
        values = asdict(self)
        values["betas"] = tuple(self.betas)  # TOML gives a list
        values["clip_norm"] = self.clip_norm or None  # TOML has no None, so it says 0
        return {name: value for name, value in values.items() if value != getattr(Recipe, name)}

    def rate_at(self, step: int, steps: int) -> float:
        """The learning rate at ``step``, counted from 0, in a training of ``steps``."""
        share_done = (step + 0.5) / steps
        if self.schedule == "one-cycle":
            rising = share_done / WARM_UP_SHARE
            falling = (1 - share_done) / (1 - WARM_UP_SHARE)
            return self.rate * min(rising, falling)
        if self.schedule == "cosine":
            return self.rate * (1 + math.cos(math.pi * share_done)) / 2
        epoch = share_done * (self.epochs or 0)
        is_past_step = self.halve_at_step is not None and step >= self.halve_at_step
        is_past_epoch = self.halve_at_epoch is not None and epoch >= self.halve_at_epoch
        return self.rate / 2 if is_past_step or is_past_epoch else self.rate

    def pixels(self, budget: int, images: int, image_pixels: float) -> int:
        """How many pixels to train on, given the number of training images and their mean size in pixels."""
        if self.epochs is None:
            return budget
        pixels_per_image = image_pixels
        if self.patches_per_image:
            pixels_per_image = self.patches_per_image * min(self.patch**2, image_pixels)
        return int(self.epochs * images * pixels_per_image)
