"""Discriminative feature representation (DFR): code each patch over tissue and noise atoms, and keep the tissue.

Chen and others, "Discriminative feature representation: an effective postprocessing solution to low dose CT imaging",
Physics in Medicine and Biology 62(6), 2017.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file, save_file

from ctsim.support.jit import compiled
from ctsim.support.threads import chunks
from denoisers.interface import Budget, Context, Example
from denoisers.methods.classical.k_svd import k_svd
from denoisers.methods.classical.omp import omp
from denoisers.methods.noise_level import NoiseScaled
from denoisers.methods.tuning import crops

PATCH = 8
CROPPED_PIXELS = 1 << 21  # of the training images, from which patches are drawn
ROWS_AT_ONCE = 64  # of patches
NO_LIMIT = 1e9
ATOMS_FILE = "atoms.safetensors"


class DFR(NoiseScaled):
    """Two K-SVD dictionaries. Noise atoms also fit sharp edges, so no more is taken from a patch than noise explains.

    That limit, the sparsity, and the residual at which coding stops are tuned.

    Args:
        atoms: The size of each dictionary.
        patches: How many patches each is learned from.
        rounds: The iterations of K-SVD.
    """

    uses_training = True
    GRID: ClassVar = {
        "sparsity": [2, 4, 8, 12, 16, 24],
        "stop_at_sd": [0.0, 0.6, 0.8, 1.0, 1.15, 1.3, 1.5, 1.8, 2.2, 2.7, 3.3],
        "remove_up_to_sd": [0.8, 1.0, 1.25, 1.6, 2.0, 3.0],
    }

    def __init__(self, atoms: int = 256, patches: int = 50_000, rounds: int = 20) -> None:
        super().__init__()
        self.atom_count = atoms
        self.patch_count = patches
        self.rounds = rounds
        self.atoms = np.zeros((0, PATCH * PATCH), np.float32)  # tissue, then noise

    def fit(self, train: Sequence[Example], validation: Sequence[Example], budget: Budget) -> None:
        """Learn both dictionaries from the training subjects, then tune."""
        rng = np.random.default_rng(budget.seed)
        dictionaries = []
        for patches in _tissue_and_noise(train, self.patch_count, rng):
            centred = patches - patches.mean(axis=1, keepdims=True)
            dictionaries.append(k_svd(centred, self.atom_count, self.rounds, rng))
        self.atoms = np.concatenate(dictionaries)
        super().fit(train, validation, budget)

    def denoise(self, hu: np.ndarray, context: Context) -> np.ndarray:
        """Average the tissue part of every overlapping patch."""
        margin = PATCH - 1
        padded = np.pad(hu, margin, "symmetric")
        all_patches = sliding_window_view(padded, (PATCH, PATCH))
        noise_length = PATCH * self.texture(context.spacing_mm).sd_hu(hu)  # of a patch, as a vector
        tolerance = (self.settings["stop_at_sd"] * noise_length) ** 2
        max_removed = self.settings["remove_up_to_sd"] * noise_length
        tissue_atoms = self.atoms[: len(self.atoms) // 2]
        total = np.zeros_like(padded)
        for rows in chunks(len(all_patches), ROWS_AT_ONCE):
            patches = all_patches[rows].reshape(-1, PATCH * PATCH)
            means = patches.mean(axis=1)
            indices, coefficients = omp(patches - means[:, None], self.atoms, self.settings["sparsity"], tolerance)
            _add_patches(indices, coefficients, patches, tissue_atoms, max_removed, total[rows.start :])
        return total[margin:-margin, margin:-margin] / PATCH**2

    def save(self, folder: Path) -> None:
        """Write the dictionaries and settings."""
        super().save(folder)
        save_file({"atoms": self.atoms}, folder / ATOMS_FILE)

    def load(self, folder: Path) -> None:
        """Read the dictionaries and settings."""
        super().load(folder)
        self.settings.setdefault("remove_up_to_sd", NO_LIMIT)  # as in the first release
        self.atoms = load_file(folder / ATOMS_FILE)["atoms"]


def _tissue_and_noise(examples: Sequence[Example], count: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """About ``count`` flattened patches of the references, and the noise at the same places."""
    images = crops(examples, CROPPED_PIXELS)
    per_image = math.ceil(count / len(images))
    tissue = []
    noise = []
    for image in images:
        low_dose = sliding_window_view(image.low_dose[0, 0], (PATCH, PATCH))
        reference = sliding_window_view(image.reference[0, 0], (PATCH, PATCH))
        ys, xs = rng.integers(low_dose.shape[:2], size=(per_image, 2)).T
        tissue.append(reference[ys, xs])
        noise.append(low_dose[ys, xs] - reference[ys, xs])
    return tuple(np.concatenate(patches).reshape(-1, PATCH * PATCH) for patches in (tissue, noise))


@compiled
def _add_patches(
    indices: np.ndarray,
    coefficients: np.ndarray,
    noisy: np.ndarray,
    atoms: np.ndarray,
    max_removed: float,
    total: np.ndarray,
) -> None:
    """Rebuild each patch from its mean and those of its atoms that are among ``atoms``, and add it to ``total``."""
    patches_per_row = total.shape[1] - PATCH + 1
    patch = np.empty(PATCH * PATCH, np.float32)
    for n in range(len(noisy)):
        patch[:] = noisy[n].mean()
        for k in range(indices.shape[1]):
            if indices[n, k] < len(atoms) and coefficients[n, k] != 0:
                atom = atoms[indices[n, k]]
                weight = coefficients[n, k]
                for i in range(PATCH * PATCH):
                    patch[i] += weight * atom[i]
        removed_squared = np.float32(0)
        for i in range(PATCH * PATCH):
            removed_squared += (noisy[n, i] - patch[i]) ** 2
        if removed_squared > max_removed**2:
            given_back = np.float32(1 - max_removed / np.sqrt(removed_squared))
            for i in range(PATCH * PATCH):
                patch[i] += given_back * (noisy[n, i] - patch[i])
        y, x = divmod(n, patches_per_row)
        for j in range(PATCH):
            for i in range(PATCH):
                total[np.uintp(y + j), np.uintp(x + i)] += patch[j * PATCH + i]
