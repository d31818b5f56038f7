"""The public data sets, as they are downloaded."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks.data.finding import Finding, Part, find_collection, find_manifest, indexed, paired
from benchmarks.data.sources import is_manifest
from ctsim.errors import InputError
from ctsim.files import files_under
from ctsim.io import nifti
from ctsim.io.dicom_index import Image, by_series

MAYO_FOLDER = re.compile(r"/(full|quarter)_\dmm[^/]*/", re.IGNORECASE)
MAYO_FILE = re.compile(r"/(L\d{3})_(FD|QD)_[^/]*$", re.IGNORECASE)
TCIA_FOLDER = re.compile(r"/([CLN]\d{3})/(?:[^/]+/)?[^/]*(full|low)[ _]dose[ _]images[^/]*/", re.IGNORECASE)
PROJECTIONS = re.compile(r"/[^/]*(DICOM-CT-PD|dose[ _]projections)[^/]*/", re.IGNORECASE)
PIGLET_DOSE = re.compile(r"(?<![\d.])(50|25|10|5)(?![\d.]|\s*mm)", re.IGNORECASE)
PIGLET_BLOCKS = 10


def find(path: Path, thickness_mm: float | None, kernel: str | None) -> Finding:
    """Recognise what is at ``path``, keeping only images of a thickness and kernel if those are given."""
    if is_manifest(path):
        return find_manifest(path)
    files = files_under(path)
    skipped = Counter("projection data" for file in files if PROJECTIONS.search(file.as_posix()))
    files = [file for file in files if not PROJECTIONS.search(file.as_posix())]
    volumes = list(filter(nifti.is_nifti, files))
    images = indexed([file for file in files if not nifti.is_nifti(file)], skipped)
    mayo = {image: found for image in images if (found := _mayo_place(image))}
    if mayo and thickness_mm is None and any(_is_like(image, 3.0, kernel) for image in mayo):
        thickness_mm = 3.0
    if mayo and kernel is None and any(_is_like(image, thickness_mm, "B30") for image in mayo):
        kernel = "B30"
    wanted = [image for image in images if _is_like(image, thickness_mm, kernel)]
    skipped.update(["another thickness or kernel"] * (len(images) - len(wanted)))
    if images and not wanted:
        present = sorted({f"{image.thickness_mm} mm {image.kernel}" for image in images})
        raise InputError(
            f"{path}: has no images of thickness {thickness_mm} and kernel {kernel}; it has {', '.join(present[:8])}"
        )

    tcia = {image: found for image in wanted if (found := _tcia_place(image))}
    if mayo or tcia:
        skipped.update(["outside the layout"] * (len(volumes) + sum(image not in (mayo or tcia) for image in wanted)))
        places = {image: (mayo or tcia)[image] for image in wanted if image in (mayo or tcia)}
        return _cases(Finding("mayo" if mayo else "tcia", named=True, skipped=skipped, noise="shared"), places)
    doses = {image: _piglet_dose(image) for image in wanted}
    if 1.0 in doses.values() and len(set(doses.values()) - {None}) > 1:
        return _piglet(Finding("piglet", named=True, skipped=skipped, noise="independent"), doses)
    return find_collection(volumes, wanted, skipped)


def _is_like(image: Image, thickness_mm: float | None, kernel: str | None) -> bool:
    named = image.kernel or image.path.as_posix()
    thick = thickness_mm is None or abs((image.thickness_mm or 0) - thickness_mm) < 0.05
    return thick and (kernel is None or kernel.lower() in named.lower())


def _mayo_place(image: Image) -> tuple[str, float] | None:
    """Only names tell the subject and the dose: the headers are the same for all."""
    name = image.path.as_posix()
    if found := MAYO_FILE.search(name):
        return found[1].upper(), 1.0 if found[2].upper() == "FD" else 0.25
    cases, folders = re.findall(r"/(L\d{3})(?=/)", name, re.IGNORECASE), MAYO_FOLDER.findall(name)
    return (cases[-1].upper(), 1.0 if folders[-1].lower() == "full" else 0.25) if cases and folders else None


def _tcia_place(image: Image) -> tuple[str, float] | None:
    if not (found := TCIA_FOLDER.search(image.path.as_posix())):
        return None
    return found[1].upper(), 1.0 if found[2].lower() == "full" else 0.1 if found[1][0] in "Cc" else 0.25


def _cases(finding: Finding, places: dict[Image, tuple[str, float]]) -> Finding:
    cases: dict[str, dict[float, list[Image]]] = defaultdict(lambda: defaultdict(list))
    for image, (case, dose) in places.items():
        cases[case][dose].append(image)
    has_pairs = any(1.0 in doses and len(doses) > 1 for doses in cases.values())
    for case, doses in sorted(cases.items()):
        full = doses.pop(1.0, None)
        if full is None or (has_pairs and not doses):
            finding.skipped[f"a subject with no {'low' if full else 'full'}-dose images"] += 1
        else:
            finding.add(case, paired(case, full, doses, finding.skipped))
    return finding


def _piglet_dose(image: Image) -> float | None:
    described = image.description.upper()
    if "FBP" not in described:
        return None
    found = PIGLET_DOSE.search(described)
    return 1.0 if "FULL" in described else int(found[1]) / 100 if found else None


def _piglet(finding: Finding, doses: dict[Image, float | None]) -> Finding:
    """One animal, cut into blocks with gaps between them."""
    chosen: dict[float, list[Image]] = {}
    for series in sorted(by_series(doses), key=len, reverse=True):
        if (dose := doses[series[0]]) is None or chosen.setdefault(dose, series) is not series:
            finding.skipped["not one of the FBP series"] += len(series)
    parts: list[Any] = paired("the piglet", chosen.pop(1.0), chosen, finding.skipped)
    slices = [(part, n) for part in parts for n in range(len(part.full))]
    count = max(3, min(PIGLET_BLOCKS, len(slices) // 4))
    gap = max(1, len(slices) // count // 5)
    for block in range(count):
        members = slices[len(slices) * block // count : len(slices) * (block + 1) // count - gap * (block < count - 1)]
        for part in {id(part): part for part, _ in members}.values():
            numbers = [n for owner, n in members if owner is part]
            cut = slice(numbers[0], numbers[-1] + 1)
            finding.add(
                f"piglet-block-{block + 1:02d}", [Part(part.full[cut], {d: low[cut] for d, low in part.low.items()})]
            )
    finding.skipped["in a gap between blocks"] += gap * (count - 1)
    return finding
