"""The one training loop."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from ctsim.support.errors import InputError
from ctsim.support.seeds import derive_seed
from denoisers.interface import HU_PER_UNIT, Budget, Example, window_psnr
from denoisers.methods.networks.layers import Network
from denoisers.recipe import Recipe
from denoisers.training.checkpoints import Checkpoint
from denoisers.training.losses import weighted_mean
from denoisers.training.patches import Patches
from denoisers.training.randomised import RandomisedPatches
from denoisers.training.rotations import Rotations

if TYPE_CHECKING:
    from ctsim.projections import Projections

VALIDATE_AT = (0.5, 0.8, 1.0)  # shares of the budget
VALIDATION_SHARE = 1 / 24  # of the budget, in pixels, at each
MAX_VALIDATION_PIXELS = 2.0**24
MIN_VALIDATION_IMAGES = 2
MAX_IMAGES_PER_EXAMPLE = 8
CURVE_POINTS = 50


class CurvePoint(TypedDict):
    """The mean loss since the last point, after so many pixels."""

    pixels: int
    loss: float
    validation_psnr: NotRequired[float]


class TrainingRecord(TypedDict):
    """The content of a stored network's ``training.json``."""

    pixels: int
    curve: list[CurvePoint]


@dataclass
class _Progress:
    """How far a training has come. A checkpoint holds these fields."""

    step: int = 0  # steps done
    losses: list[float] = field(default_factory=list)  # since the curve's last point
    curve: list[CurvePoint] = field(default_factory=list)
    best: dict[str, Tensor] | None = None  # the weights that have validated best
    best_psnr: float = -np.inf


def train(
    network: nn.Module, examples: Sequence[Example], validation: Sequence[Example], budget: Budget, device: str
) -> TrainingRecord:
    """Train ``network``, leave it with the weights that did best on ``validation``, and return the record."""
    trainer = Trainer(network, examples, budget, device)
    total_pixels = trainer.steps * trainer.step_pixels
    validation_images = _validation_images(validation, total_pixels)
    validation_steps = {max(1, round(share * trainer.steps)) for share in VALIDATE_AT}
    checkpoint = Checkpoint(budget.checkpoint)
    progress = _resume(trainer, checkpoint)
    network.train()
    while progress.step < trainer.steps:
        loss = float(trainer.step(progress.step))
        progress.step += 1
        if not np.isfinite(loss):
            raise InputError(f"training diverged: the loss is {loss} at step {progress.step}")
        progress.losses.append(loss)

        validates = progress.step in validation_steps
        if validates or len(progress.losses) >= trainer.steps / CURVE_POINTS:
            mean_loss = float(np.mean(progress.losses))
            progress.curve.append(CurvePoint(pixels=progress.step * trainer.step_pixels, loss=mean_loss))
            progress.losses = []
        if validates:
            _validate(network, validation_images, device, progress)
        budget.progress(progress.step / trainer.steps)
        if checkpoint.is_due():
            _save(trainer, progress, checkpoint)
    assert progress.best is not None  # the last step always validates
    network.load_state_dict(progress.best)
    return TrainingRecord(pixels=total_pixels, curve=progress.curve)


class Trainer:
    """Steps a network through its batches. Each step depends on its number alone, so a resumed run is the same run."""

    def __init__(self, network: Any, examples: Sequence[Example], budget: Budget, device: str) -> None:
        self.network = network
        self.seed = budget.seed
        self.device = device
        self.recipe = Recipe(**budget.recipe)
        if isinstance(network, Network):
            network.weighted = self.recipe.weighted
        self._draw: Callable[[np.random.Generator], tuple[Any, ...]]  # images, references, and any projections
        if _needs(network, "sinogram"):
            rotations = Rotations(examples)
            self._draw = rotations.draw
            self.step_pixels = rotations.pixels
        else:
            patches = _patches_for(network, examples, self.recipe)
            batch_size = max(1, round(self.recipe.batch_pixels / patches.size**2))
            self._draw = functools.partial(patches.batch, count=batch_size)
            self.step_pixels = batch_size * patches.size**2
        sizes = [low_dose.size for example in examples for low_dose, _ in example.pairs()]
        pixels = self.recipe.pixels(budget.pixels, images=len(sizes), image_pixels=float(np.mean(sizes)))
        self.steps = max(1, pixels // self.step_pixels)
        self.optimisers = _optimisers_for(network, self.recipe)
        self._peak_rates = [group["lr"] for group in self._parameter_groups()]

    def step(self, number: int) -> Tensor:
        """Learn from one batch, and return its loss."""
        seed = derive_seed(self.seed, number)
        torch.manual_seed(seed)
        low_dose, reference, *projections = self._draw(np.random.default_rng(seed))
        x = as_input(low_dose, self.device)
        target = as_input(reference, self.device)
        self._set_learning_rates(number)
        steps = [functools.partial(self._descend, optimiser) for optimiser in self.optimisers]
        if hasattr(self.network, "training_step"):
            return self.network.training_step(x, target, steps, *projections).detach()
        loss = self._loss(x, target, *projections)
        steps[0](loss)
        return loss.detach()

    def _parameter_groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self.optimisers for group in optimiser.param_groups]

    def _set_learning_rates(self, step: int) -> None:
        """Scale every rate by the recipe's schedule, including those of a module's own optimisers."""
        factor = self.recipe.rate_at(step, self.steps) / self.recipe.rate
        for group, peak_rate in zip(self._parameter_groups(), self._peak_rates, strict=True):
            group["lr"] = peak_rate * factor

    def _loss(self, x: Tensor, target: Tensor, *projections: "Projections") -> Tensor:
        if hasattr(self.network, "loss"):
            return self.network.loss(x, target, *projections)
        output = self.network(x, *projections)
        if output.shape != target.shape:
            raise InputError(f"shape: the module returned {tuple(output.shape)} for patches of {tuple(x.shape)}")
        if self.recipe.weighted:
            return weighted_mean((output - target).square(), target, power=2)
        return nn.functional.mse_loss(output, target)

    def _descend(self, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        optimiser.zero_grad()
        loss.backward()
        if self.recipe.clip_norm:
            parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
            nn.utils.clip_grad_norm_(parameters, self.recipe.clip_norm, foreach=True)
        optimiser.step()


def _needs(network: nn.Module, need: str) -> bool:
    return need in getattr(network, "needs", ())


def _patches_for(network: nn.Module, examples: Sequence[Example], recipe: Recipe) -> Patches:
    size = max(recipe.patch, getattr(network, "patch", 0))
    neighbours = _needs(network, "neighbours")
    if recipe.randomised or getattr(network, "randomised", False):
        return RandomisedPatches(examples, size, recipe.synthetic_share, neighbours, recipe.augment, recipe.vessels)
    return Patches(examples, size, neighbours, recipe.augment, recipe.vessels)


def _optimisers_for(network: Any, recipe: Recipe) -> list[torch.optim.Optimizer]:
    if hasattr(network, "optimisers"):
        return list(network.optimisers())
    groups = network.parameter_groups() if hasattr(network, "parameter_groups") else [network.parameters()]
    optimiser = torch.optim.AdamW if recipe.optimiser == "adamw" else torch.optim.Adam
    return [optimiser(group, recipe.rate, tuple(recipe.betas), fused=True) for group in groups]  # type: ignore[arg-type]


def _save(trainer: Trainer, progress: _Progress, checkpoint: Checkpoint) -> None:
    optimisers = [optimiser.state_dict() for optimiser in trainer.optimisers]
    checkpoint.write({"state": vars(progress), "network": trainer.network.state_dict(), "optimisers": optimisers})


def _resume(trainer: Trainer, checkpoint: Checkpoint) -> _Progress:
    """Put the network and its optimisers back as the checkpoint has them, if there is one."""
    saved = checkpoint.read()
    if not saved:
        return _Progress()
    trainer.network.load_state_dict(saved["network"])
    for optimiser, state in zip(trainer.optimisers, saved["optimisers"], strict=True):
        optimiser.load_state_dict(state)
    return _Progress(**saved["state"])


def _validation_images(examples: Sequence[Example], training_pixels: int) -> list[tuple[Example, int, int]]:
    """The whole images to validate on, as ``(example, frame, slice)``, taken from each example in turn."""
    rng = np.random.default_rng(0)
    chosen: list[tuple[Example, int, int]] = []
    pixels_left = min(training_pixels * VALIDATION_SHARE, MAX_VALIDATION_PIXELS)
    for turn in range(MAX_IMAGES_PER_EXAMPLE):
        for number in rng.permutation(len(examples)):
            example = examples[number]
            frames = len(example.low_dose)
            wants_more = pixels_left > 0 or len(chosen) < MIN_VALIDATION_IMAGES
            has_more = turn < len(example.slices) * frames
            if wants_more and has_more:
                frame = int(rng.integers(frames))
                z = example.slices[turn % len(example.slices)]
                chosen.append((example, frame, z))
                pixels_left -= example.low_dose[0, 0].size
    return chosen


def _validate(network: nn.Module, images: list[tuple[Example, int, int]], device: str, progress: _Progress) -> None:
    """Note the PSNR on the curve's last point, and keep the weights if they are the best so far."""
    network.eval()
    psnr = float(np.mean([score_image(network, example, frame, z, device) for example, frame, z in images]))
    network.train()
    progress.curve[-1]["validation_psnr"] = psnr
    if progress.best is None or psnr > progress.best_psnr:
        progress.best = {name: value.clone() for name, value in network.state_dict().items()}
        progress.best_psnr = psnr


def score_image(network: nn.Module, example: Example, frame: int, z: int, device: str) -> float:
    """The PSNR of a network's output for one of an example's images."""
    if _needs(network, "sinogram"):
        assert example.projections
        image = infer_rotation(network, *example.projections(frame, z), device)
    elif _needs(network, "neighbours"):
        image = infer(network, example.neighbours(frame, z), device)
    else:
        image = infer(network, example.low_dose[frame, z : z + 1], device)
    return window_psnr(image, example.reference[frame, z], example.window)


def as_input(hu: np.ndarray, device: str) -> Tensor:
    """``(N, C, H, W)`` HU as a network's input."""
    scaled = np.divide(hu, HU_PER_UNIT, dtype=np.float32, order="C")
    # NumPy may give an axis of length 1 any stride, from which torch would guess the layout. A flat view has none.
    return torch.from_numpy(scaled.ravel()).view(hu.shape).to(device)


def infer(network: nn.Module, hu: np.ndarray, device: str) -> np.ndarray:
    """Denoise one ``(C, H, W)`` image in HU."""
    return _run(network, hu[None], device)[0]


def infer_rotation(network: nn.Module, projections: "Projections", index: int, device: str) -> np.ndarray:
    """One slice in HU, from a module that takes a whole rotation's images with their projections."""
    return _run(network, projections.reconstruct()[:, None], device, projections)[index]


def _run(network: nn.Module, hu: np.ndarray, device: str, *projections: "Projections") -> np.ndarray:
    with torch.inference_mode():
        output = network(as_input(hu, device), *projections)
    if not isinstance(output, Tensor) or output.shape[:2] != (len(hu), 1):
        found = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise InputError(f"shape: the module returned {found}, where (N, 1, H, W) is expected")
    return (output[:, 0].float() * HU_PER_UNIT).cpu().numpy()
