"""Making the general models, which ship with the suite for users who have no run of their own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsim.operators.backends import resolve_device
from ctsim.phantoms import make_phantom
from ctsim.scanner import Scanner
from ctsim.simulation import simulate_doses
from ctsim.support.errors import InputError
from ctsim.support.files import atomic, scratch_file
from ctsim.support.outputs import check_folder
from ctsim.support.progress import progress_bar
from ctsim.support.seeds import derive_seed
from denoisers.interface import Budget, Example
from denoisers.loading.stored import store_method
from denoisers.method import open_method

SUBJECTS = 40
VALIDATION_SUBJECTS = 5  # of those
PIXELS = 400_000_000
RECIPE = {"weighted": True, "randomised": True, "synthetic_share": 0.6, "batch_pixels": 32768}
SETTINGS = {"noise-aware": {"lesion_weight": 10.0}}  # patients' tissue has texture, in which lesions are lost sooner
DOSES = (0.7, 0.3, 0.1)
SLICES = 6
GRID = (512, 512)
BODY = (..., slice(64, 448), slice(16, 496))  # the part of that grid which is kept

# Subjects take these in turn.
ANATOMIES = ("abdomen", "chest", "abdomen", "head", "abdomen")
KERNELS = (("hann", 0.8), ("shepp-logan", 0.9), ("hann", 0.65), ("ramp", None))  # with the cut-off in cycles/mm
THICKNESSES_MM = (3.0, 1.5, 5.0)


def make_general_models(folder: Path, names: Sequence[str], device: str | None = None, pixels: int = PIXELS) -> None:
    """Fit built-in methods on phantoms, and store each in a folder of its name. An interrupted training resumes."""
    for name in names:
        if (folder / name).exists():
            raise InputError(f"{folder / name}: exists already. Remove it, or choose another folder")
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    device = resolve_device(device)
    train: list[Example] = []
    validation: list[Example] = []
    for number in progress_bar(range(SUBJECTS), what="scanning phantoms", unit="subject"):
        examples = validation if number < VALIDATION_SUBJECTS else train
        examples.extend(_scan_phantom(number, device))
    for name in names:
        _fit(name, train, validation, Budget(pixels=pixels, device=device, recipe=RECIPE), folder)


def _fit(name: str, train: list[Example], validation: list[Example], budget: Budget, folder: Path) -> None:
    settings = SETTINGS.get(name, {})
    method = open_method(name, settings)
    checkpoint = scratch_file(folder, f"{name}-{budget.pixels}", "checkpoint")
    with progress_bar(what=f"fitting {name}", total=1) as bar:
        budget = replace(budget, checkpoint=checkpoint, progress=lambda share: bar.update(share - bar.n))
        method.fit(train, validation, budget)
    with atomic(folder / name) as temporary:
        store_method(method, temporary, settings)
    checkpoint.unlink(missing_ok=True)


def _scan_phantom(number: int, device: str) -> list[Example]:
    """One subject at each dose."""
    subject = f"general-{number}"
    anatomy = ANATOMIES[number % len(ANATOMIES)]
    kernel, cutoff_per_mm = KERNELS[number % len(KERNELS)]
    thickness_mm = THICKNESSES_MM[number % len(THICKNESSES_MM)]
    phantom = make_phantom(anatomy, derive_seed(subject), slices=SLICES, thickness_mm=thickness_mm)
    scanner = Scanner(kernel=kernel, cutoff_per_mm=cutoff_per_mm)
    reference, scans = simulate_doses(phantom.scan, DOSES, subject, scanner=scanner, grid=GRID, device=device)
    target = np.array(reference.frames[BODY])
    return [
        Example(
            low_dose=np.array(scan.frames[BODY]),
            reference=target,
            spacing_mm=reference.spacing_mm,
            slices=tuple(range(SLICES)),
            subject=subject,
            dose=dose,
        )
        for dose, scan in zip(DOSES, scans, strict=True)
    ]
