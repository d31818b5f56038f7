"""The job that makes a subject's references and low-dose images."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from benchmarks.data.cases import BODY, PROJECTION_ARRAYS, REFERENCE, Case, CaseInfo, RotationInfo, projection_name
from benchmarks.data.subjects import Preparation
from benchmarks.data.targets import ScanTarget, phantom_target, real_targets
from benchmarks.engine.jobs import write_output
from ctsim.measure.masks import body_mask
from ctsim.reduction.estimate import estimate_noise
from ctsim.reduction.insertion import reduce_dose
from ctsim.scan import Scan
from ctsim.scanner import Scanner
from ctsim.simulation import Rotation, rotations
from ctsim.support.errors import errors_naming
from ctsim.support.seeds import derive_seed
from perfusion.c_arm import CArm, sweep_rotations

PUBLIC_CASE = re.compile(r"[CLN]\d{3}")
PUBLIC_ANATOMIES = {"C": "chest", "L": "abdomen", "N": "head"}  # by the first letter of a public case's name
MIN_LUNG_SHARE = 0.12  # of a chest's body
MAX_HEAD_AREA_MM2 = 32_000
MIN_SKULL_SHARE = 0.06

Region = tuple[slice, slice]


def prepare(out: Path, *, wanted: Preparation) -> None:
    """Write a subject's cases. Noise depends on the seed, the subject's name, the slice and the dose alone."""
    arm = None if wanted.c_arm is None else CArm(**wanted.c_arm)
    targets: Iterable[ScanTarget]
    if wanted.phantom:
        targets = [phantom_target(wanted.phantom, wanted.training, arm)]
    else:
        targets = real_targets(wanted.volumes, wanted.runs, wanted.doses, arm)
    infos = [_write_case(out, number, target, wanted, arm) for number, target in enumerate(targets)]
    write_output(out, infos)


def _write_case(out: Path, number: int, target: ScanTarget, wanted: Preparation, arm: CArm | None) -> CaseInfo:
    seed_names = [wanted.seed, wanted.subject, target.first_slice]
    scanner = Scanner(**wanted.scanner)
    body = np.stack([body_mask(image) for image in _on_the_grid(target)])
    region = _crop_region(body[target.scored[0]], wanted, derive_seed(*seed_names))
    if not (wanted.simulate and target.at_times):
        arm = None
    case = Case(out, number, _describe(target, wanted, body, arm))
    cropped_body = body[(..., *region)]
    np.save(case.file(BODY), cropped_body)
    if target.truth:
        np.savez(case.file("truth", ".npz"), **target.truth)  # type: ignore[arg-type]
    if not wanted.simulate:
        with errors_naming(target.place):
            _write_real_doses(case, target, region, scanner, seed_names)
        return case.info

    if arm and target.at_times:
        scanned = sweep_rotations(target.at_times, arm, scanner, target.grid, wanted.device)
    else:
        scanned = rotations(target.scan, scanner, grid=target.grid, device=wanted.device, resident=True)
    cropped = (replace(rotation, clean=rotation.clean.cropped(*region)) for rotation in scanned)
    frames = 1 if case.info.times_s is None else len(case.info.times_s)
    info = write_scans(case, cropped, (frames, *cropped_body.shape), seed_names, wanted.projections)
    if wanted.against_object:
        np.save(case.file(REFERENCE), _on_the_grid(target)[(None, ..., *region)])
    return info


def write_scans(
    case: Case, scanned: Iterable[Rotation], shape: tuple[int, ...], seed_names: Sequence[Any], projections: bool
) -> CaseInfo:
    """Measure each rotation at each of the case's doses, and write the images and, if asked, the projections."""
    doses = case.info.doses
    names: list[str | float] = [REFERENCE, *doses]
    images = [np.empty(shape, np.float32) for _ in names]
    stored = []
    for number, rotation in enumerate(scanned):
        measurements = rotation.scan_into(images, doses, seed_names)
        if not projections:
            continue
        frames = (rotation.frames.start, rotation.frames.stop)
        slices = (rotation.slices.start, rotation.slices.stop)
        stored.append(RotationInfo(frames, slices, rotation.clean.describe()))
        for dose, measurement in zip(doses, measurements, strict=True):
            on_host = measurement.on_host()
            for array in PROJECTION_ARRAYS:
                np.save(case.file(projection_name(dose, array, number)), getattr(on_host, array))
    for name, hu in zip(names, images, strict=True):
        np.save(case.file(name), hu)
    return replace(case.info, rotations=tuple(stored))


def _write_real_doses(
    case: Case, target: ScanTarget, region: Region, scanner: Scanner, seed_names: Sequence[Any]
) -> None:
    """The scan is its own reference. A dose that the data set does not supply is made by adding noise."""
    lacking = set(case.info.doses) - {1.0, *target.supplied}
    noise = estimate_noise(target.scan, scanner) if lacking else None
    np.save(case.file(REFERENCE), target.scan.frames[(..., *region)])
    for dose in case.info.doses:
        low = target.supplied.get(dose)
        if low is None:
            low = reduce_dose(target.scan, dose, seed_names, model=noise, scanner=scanner)
        np.save(case.file(dose), low.frames[(..., *region)])


def _on_the_grid(target: ScanTarget) -> np.ndarray:
    """The first frame, averaged over each voxel of the reconstruction."""
    height, width = target.grid or target.scan.hu.shape[-2:]
    return np.stack(
        [cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA) for image in target.scan.frames[0]]
    )


def _describe(target: ScanTarget, wanted: Preparation, body: np.ndarray, arm: CArm | None) -> CaseInfo:
    scan = target.scan
    row_mm, column_mm = np.array(scan.spacing_mm[1:]) * scan.hu.shape[-2:] / body.shape[1:]
    times = arm.times_s if arm else scan.times_s
    delays = None if arm else scan.slice_delays_s
    return CaseInfo(
        subject=wanted.subject,
        scored=target.scored,
        first_slice=target.first_slice,
        spacing_mm=(scan.spacing_mm[0], float(row_mm), float(column_mm)),
        window=wanted.window,
        doses=wanted.doses,
        anatomy=target.anatomy or _guess_anatomy(wanted.subject, scan, body),
        times_s=None if times is None else tuple(times.tolist()),
        slice_delays_s=None if delays is None else tuple(map(tuple, delays.tolist())),
    )


def _guess_anatomy(name: str, scan: Scan, body: np.ndarray) -> str:
    if PUBLIC_CASE.fullmatch(name):
        return PUBLIC_ANATOMIES[name[0]]
    inside = scan.frames[0][body]
    if (inside < -500).mean() > MIN_LUNG_SHARE:
        return "chest"
    area_mm2 = body.sum() / len(body) * scan.spacing_mm[1] * scan.spacing_mm[2]
    if area_mm2 < MAX_HEAD_AREA_MM2 and (inside > 600).mean() > MIN_SKULL_SHARE:
        return "head"
    return "abdomen"


def _crop_region(body: np.ndarray, wanted: Preparation, seed: int) -> Region:
    """A square about the body's middle. For training it wanders further, to take in skin and air."""
    crop = wanted.crop
    if crop == "none":
        return slice(None), slice(None)
    rng = np.random.default_rng(seed)
    region = []
    for inside, side in zip(np.nonzero(body), body.shape, strict=True):
        spare = max(int(np.ptp(inside)) - crop, 0) / 2
        wander = spare + crop / 10 if wanted.training else spare / 2
        centred = (inside.min() + inside.max() - crop) / 2
        start = int(np.clip(centred + rng.uniform(-1, 1) * wander, 0, max(side - crop, 0)))
        region.append(slice(start, start + crop))
    return region[0], region[1]
