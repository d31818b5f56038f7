"""A torch module as a method: trained, stored and run."""

import copy
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import nn

from ctsim.operators.backends import torch_device
from ctsim.support.errors import InputError
from ctsim.support.files import write_json
from denoisers.interface import Budget, Context, Example, NetworkWrapper, window_psnr
from denoisers.loading.weights import load_weights, save_weights
from denoisers.methods.networks.layers import Network
from denoisers.randomness import seeded
from denoisers.training.loop import TrainingRecord, infer, infer_rotation, score_image, train

WEIGHTS_FILE = "weights.safetensors"
RECORD_FILE = "training.json"
# The attributes that the adapter takes over from a file of weights, and from the module.
DECLARED_BY_FILE = ("needs", "version", "width", "full_width", "note", "trained_on", "train_pixels", "randomised")
DECLARED_BY_MODULE = (*DECLARED_BY_FILE, "ablations", "controls")
RANDOM_DISTINCT_SHARE = 0.7  # of a tensor's values differ, if they were drawn at random
TRAINED_LEAD_DB = 0.2  # by which trained weights beat both random ones and the untouched input


class NetworkMethod(NetworkWrapper):
    """Trains a module, unless it is given weights, is already in evaluation mode, or has nothing to train.

    ``make`` returns a new module. With ``is_instance`` it returns copies of one, whatever the seed.
    """

    def __init__(self, make: Callable[[], nn.Module], weights: str = "", is_instance: bool = False) -> None:
        self.make = make
        self.is_instance = is_instance
        self.record: TrainingRecord | None = None
        self._prepared: dict[str, nn.Module] = {}  # the network as it runs, by the device that it is on
        self.network = self._fresh(0)
        self.parameter_count = sum(parameter.numel() for parameter in self.network.parameters())
        for name in DECLARED_BY_MODULE:
            if hasattr(self.network, name):
                setattr(self, name, getattr(self.network, name))
        needs = getattr(self, "needs", ())
        if ({needs} if isinstance(needs, str) else set(needs)) not in (set(), {"neighbours"}, {"sinogram"}):
            raise InputError(
                "a module can need 'neighbours' or 'sinogram'; for more, write an object with denoise(hu, context)"
            )

        weights = weights or _own_weights(self.network)
        if weights:
            for name, value in load_weights(self.network, Path(weights)).items():
                if name in DECLARED_BY_FILE:
                    setattr(self, name, value)
        self.pretrained = bool(weights) or _is_ready(self.network)

    def _fresh(self, seed: int) -> nn.Module:
        with seeded(seed):
            return self.make()

    def fit(self, examples: Sequence[Example], validation: Sequence[Example], budget: Budget) -> None:
        """Train from weights drawn with the budget's seed."""
        device = _set_up_device(budget.device)
        self.network = _on_device(self._fresh(budget.seed), device)
        self._prepared = {}
        with seeded(budget.seed):
            if self.is_instance and budget.repeat:
                self.network = _redrawn_unless_trained(self.network, validation[0], device)
            self.record = train(self.network, examples, validation, budget, device)
        self.train_pixels = self.record["pixels"]
        self.trained_on = sorted({example.subject for example in (*examples, *validation)})

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Run the network on one image."""
        device = _set_up_device(context.device)
        if device not in self._prepared:
            self._prepared = {device: _on_device(_for_inference(self.network), device)}
        channels = hu[None] if context.neighbours is None else context.neighbours
        with seeded(context.seed):
            if context.projections:
                return infer_rotation(self._prepared[device], context.projections, context.slice, device)
            return infer(self._prepared[device], channels, device)

    def save(self, folder: Path) -> None:
        """Write the weights and the training curve."""
        save_weights(
            self.network,
            folder / WEIGHTS_FILE,
            trained_on=getattr(self, "trained_on", None),
            train_pixels=getattr(self, "train_pixels", None),
        )
        write_json(folder / RECORD_FILE, self.record or {})

    def load(self, folder: Path) -> None:
        """Read the weights."""
        load_weights(self.network, folder / WEIGHTS_FILE)
        self._prepared = {}


def _own_weights(network: nn.Module) -> str:
    """The file that a module names in its ``weights``, beside its source; empty if it names none."""
    name = getattr(network, "weights", None)
    if not isinstance(name, str | Path):
        return ""
    return str(Path(inspect.getfile(type(network))).parent / name)


def _is_ready(network: nn.Module) -> bool:
    is_trainable = any(parameter.requires_grad for parameter in network.parameters())
    return not network.training or not is_trainable or getattr(network, "pretrained", False) is True


def _redrawn_unless_trained(network: nn.Module, example: Example, device: str) -> nn.Module:
    """Other starting weights for a module whose constructor cannot be run again.

    Weights that already denoise were given to be trained further, and are kept.
    """
    redrawn = _shuffled(network)
    z = example.slices[0]
    input_psnr = window_psnr(example.low_dose[0, z], example.reference[0, z], example.window)
    redrawn_psnr = score_image(redrawn.eval(), example, 0, z, device)
    given_psnr = score_image(network.eval(), example, 0, z, device)
    return network if given_psnr > max(input_psnr, redrawn_psnr) + TRAINED_LEAD_DB else redrawn


def _shuffled(network: nn.Module) -> nn.Module:
    """A copy with each random tensor shuffled, which is another draw from the same distribution.

    Layers that start at zero or at a fixed pattern are spared.
    """
    shuffled = copy.deepcopy(network)
    with torch.no_grad():
        for weights in shuffled.parameters():
            if weights.requires_grad and len(weights.unique()) > RANDOM_DISTINCT_SHARE * weights.numel():
                order = torch.randperm(weights.numel())
                weights.copy_(weights.flatten()[order].view(weights.shape))
    return shuffled


def _set_up_device(device: str) -> str:
    device = torch_device(device)
    if device == "cuda":
        torch.backends.cudnn.allow_tf32 = False  # the same arithmetic as on a CPU
        torch.backends.cudnn.deterministic = True
    return device


def _on_device(network: nn.Module, device: str) -> nn.Module:
    if not isinstance(network, Network):  # a user's module may call `view`, which the channels-last layout breaks
        return network.to(device)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _for_inference(network: nn.Module) -> nn.Module:
    """The network in evaluation mode. A built-in one is copied, with batch norms folded into its convolutions."""
    if not isinstance(network, Network):
        return network.eval()
    folded = copy.deepcopy(network).eval()
    sequences = [module for module in folded.modules() if isinstance(module, nn.Sequential)]
    for layers in sequences:
        for number in range(len(layers) - 1):
            convolution, norm = layers[number], layers[number + 1]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                layers[number] = nn.utils.fuse_conv_bn_eval(convolution, norm)
                layers[number + 1] = nn.Identity()
    return folded
