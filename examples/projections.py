"""Two methods that use projections, which simulated scans have."""

import numpy as np
import scipy.ndimage
import torch
from methods import SmallNet
from safetensors.torch import load_file, save_file


def adaptive_filter(hu, context):
    """Smooth each ray by as much as its own noise calls for. The harness reconstructs a returned sinogram."""
    scan = context.projections
    smooth = scipy.ndimage.gaussian_filter(scan.sinogram, (0, 1, 1.2), mode=("nearest", "wrap", "nearest"))
    counts = scan.incident_counts * np.exp(-smooth)
    variance = (counts + scan.electronic_variance) / counts**2
    detail = scan.sinogram - smooth
    power = scipy.ndimage.uniform_filter(detail**2, (1, 7, 7))
    return smooth + detail * np.clip(1 - variance / (power + 1e-12), 0, 1)


adaptive_filter.needs = ["sinogram"]


class Noise2Inverse:
    """Learns to predict one half of the views' reconstruction from the other's (Hendriksen and others, 2020).

    The halves' noise is independent, so no reference is used.
    """

    needs = ("halves",)

    def __init__(self):
        self.network = SmallNet()

    def fit(self, train, validation, budget, side=48, batch=4):
        torch.manual_seed(budget.seed)
        self.network, rng = SmallNet(), np.random.default_rng(budget.seed)
        halves = [
            np.array(example.projections(0, example.slices[0])[0].halves(), np.float32) / 200 for example in train
        ]
        steps = budget.pixels // (batch * side * side)
        optimiser = torch.optim.Adam(self.network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, total_steps=steps)
        for step in range(steps):
            patches = []
            for pair in (halves[n] for n in rng.integers(len(halves), size=batch)):
                z, y, x = rng.integers(np.array(pair.shape[1:]) - (0, side - 1, side - 1))
                patches.append(rng.permutation(pair[:, z, y : y + side, x : x + side]))
            given, target = torch.from_numpy(np.array(patches)).chunk(2, dim=1)
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(self.network(given), target).backward()
            optimiser.step()
            schedule.step()
            budget.progress(step / steps)

    @torch.no_grad()
    def denoise(self, hu, context):
        return 200 * self.network(torch.from_numpy(np.array(context.halves))[:, None] / 200).mean(dim=(0, 1))

    def save(self, folder):
        save_file(self.network.state_dict(), folder / "weights.safetensors")

    def load(self, folder):
        self.network.load_state_dict(load_file(folder / "weights.safetensors"))
