"""A split data set, and the slices of each subject that a protocol uses."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from benchmarks.data.subjects import TEST, TRAIN, Material, SliceRun, StrokeRecipe, Subject
from benchmarks.protocol import Protocol
from reports.results.vocabulary import (
    INDEPENDENT_NOISE_REFERENCE,
    NOISE_FREE_REFERENCE,
    OBJECT_REFERENCE,
    SHARED_NOISE_REFERENCE,
    SIMULATED_REFERENCES,
)

MAX_CASE_SLICES = 32  # of a volume that are handled at a time
TRAINING_NEIGHBOURS = 3  # slices taken together for training, since neighbours cost nothing more to simulate
REFERENCE_TEXTS = {
    NOISE_FREE_REFERENCE: "the noise-free pass through the same projector and kernel",
    OBJECT_REFERENCE: "the phantom itself, averaged over each voxel",
    SHARED_NOISE_REFERENCE: "the full-dose scan, whose noise is also in the input",
    INDEPENDENT_NOISE_REFERENCE: "a full-dose scan with its own noise",
}

Place = tuple[int, int]  # the number of one of a subject's volumes, and of a slice in it


@dataclass(frozen=True)
class Amount:
    """How much of a subject a method gets at one dose."""

    images: int
    pixels: int


@dataclass(frozen=True, eq=False)
class Cohort:
    """Subjects with their roles."""

    protocol: Protocol
    subjects: tuple[Subject, ...]
    layout: str  # that of phantoms, or what the survey found
    reference: str  # a key of REFERENCE_TEXTS
    thumbnails: Path | None = None  # the survey's, for real subjects

    @property
    def is_simulated(self) -> bool:
        """Whether its low-dose images come from the simulated scanner, and so have projections."""
        return self.reference in SIMULATED_REFERENCES

    @property
    def supplied_doses(self) -> set[float]:
        """The doses at which the data set has low-dose images of any subject."""
        return {dose for subject in self.subjects for dose in subject.supplied_doses}

    def having(self, role: str, material: Material, dose: float | None = None) -> list[Subject]:
        """The subjects in a role. At a dose that the data set supplies, only those for whom it does."""
        chosen = [subject for subject in self.subjects if subject.role == role and subject.material is material]
        if dose is None:
            return chosen
        if self.reference == INDEPENDENT_NOISE_REFERENCE or dose in self.supplied_doses:
            return [subject for subject in chosen if dose in subject.supplied_doses]
        return chosen

    def names(self, role: str) -> list[str]:
        """The names of the subjects in a role, in order."""
        return sorted({subject.name for subject in self.subjects if subject.role == role})

    def slice_runs(self, subject: Subject) -> list[SliceRun]:
        """The slices that are used of a real subject."""
        if subject.is_series:
            return self._middle_slices(subject)
        runs: list[SliceRun] = []
        for volume, z in self._picked_slices(subject):
            stop = min(z + 2, subject.volumes[volume].slices)
            if runs and _may_join(runs[-1], volume, z):
                runs[-1] = replace(runs[-1], stop=stop, scored=(*runs[-1].scored, z))
            else:
                runs.append(SliceRun(volume, max(z - 1, 0), stop, (z,)))
        return runs

    def _middle_slices(self, subject: Subject) -> list[SliceRun]:
        wanted = self.protocol.perfusion.slices
        runs = []
        for number, volume in enumerate(subject.volumes):
            count = volume.slices if wanted == "all" else min(wanted, volume.slices)
            start = (volume.slices - count) // 2
            runs.append(SliceRun(number, start, start + count, tuple(range(start, start + count))))
        return runs[:1] if subject.role == TEST else runs

    def _picked_slices(self, subject: Subject) -> list[Place]:
        """A subject's share of the protocol's cap on slices, spread evenly through its volumes."""
        usable: list[Place] = []
        for number, volume in enumerate(subject.volumes):
            usable += [(number, z) for z, slice_hash in enumerate(volume.full.hashes) if slice_hash]
        cap = getattr(self.protocol.data, f"{subject.role}_slices")
        if cap == "all":
            return usable
        count = math.ceil(cap / len(self.having(subject.role, Material.STILL)))
        if count >= len(usable):
            return usable
        together = TRAINING_NEIGHBOURS if subject.role == TRAIN and count >= 2 * TRAINING_NEIGHBOURS else 1
        groups = math.ceil(count / together)
        picked: set[Place] = set()
        for group in range(groups):
            start = int((group + 0.5) * len(usable) / groups - together / 2)
            picked.update(usable[start : start + together])
        return sorted(picked)

    def crop(self, subject: Subject) -> int | Literal["none"]:
        """The side of the square that methods get of a subject's images."""
        if subject.is_series:
            return "none"
        return self.protocol.training.crop if subject.role == TRAIN else self.protocol.scoring.crop

    def amount(self, subject: Subject) -> Amount:
        """How many images of a subject a method gets at one dose, and their pixels in all."""
        crop = self.crop(subject)
        images = pixels = 0
        for count, sides in self._image_sizes(subject):
            images += count
            pixels += count * math.prod(side if crop == "none" else min(side, crop) for side in sides)
        return Amount(images, pixels)

    def _image_sizes(self, subject: Subject) -> list[tuple[int, tuple[int, int]]]:
        """How many images there are of each size, before any crop."""
        if recipe := subject.phantom:
            frames = self._frames(recipe) if isinstance(recipe, StrokeRecipe) else 1
            slices = len(recipe.used_slices(subject.role == TRAIN))
            return [(frames * slices, (recipe.size, recipe.size))]
        sizes = []
        for run in self.slice_runs(subject):
            frames, _, height, width = subject.volumes[run.volume].shape
            sizes.append((frames * len(run.scored), (height, width)))
        return sizes

    def _frames(self, recipe: StrokeRecipe) -> int:
        if self.protocol.perfusion.c_arm is None:
            return recipe.frames
        from perfusion.c_arm import CArm

        return CArm(**self.protocol.perfusion.c_arm).sweeps


def _may_join(run: SliceRun, volume: int, z: int) -> bool:
    return run.volume == volume and z <= run.stop + 1 and z - run.start <= MAX_CASE_SLICES
