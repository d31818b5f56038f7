"""Writing every scored image into a results folder, for ``--save-images``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path, PurePosixPath

import numpy as np

from benchmarks.data.cases import CaseInfo
from benchmarks.exchange.names import slug
from benchmarks.studies.outputs import final_images
from benchmarks.studies.rows import ResultPart, RowKey
from ctsim.io import write
from ctsim.scan import Scan
from ctsim.support.files import dose_tag
from reports.results.folder import IMAGES_FOLDER
from reports.results.saved_images import SavedImages, write_index
from reports.results.vocabulary import MAIN_CONDITIONS, MATCHED_DOSE, MIXED_DOSES, NOT_FITTED


def save_images(out: Path, parts: Sequence[ResultPart[Path]]) -> None:
    """Write each method's images as they were scored, and their references. The input's are those of ``ldct``."""
    train_doses: dict[str, set[str]] = {}
    for part in parts:
        train_doses.setdefault(part.method, set()).add(part.key.train_dose)
    saved = []
    for part in parts:
        assert part.images
        name = _file_stem(part.key, is_fitted_one_way=len(train_doses[part.method]) == 1)
        for found in final_images(part.images):
            info = found.case.info
            for run in _neighbouring(info.scored):
                slices = tuple(info.first_slice + info.scored[number] for number in run)
                folder = _folder(part.key, info, slices[0])
                one = SavedImages(
                    key=asdict(part.key),
                    subject=info.subject,
                    slices=slices,
                    is_series=info.times_s is not None,
                    file=str(folder / f"{name}.nii.gz"),
                    reference=str(folder / "reference.nii.gz"),
                )
                _write(out / IMAGES_FOLDER / one.file, found.images[:, run], info)
                _write(out / IMAGES_FOLDER / one.reference, found.references[:, run], info)
                saved.append(one)
    write_index(out, saved)


def _neighbouring(scored: Sequence[int]) -> list[np.ndarray]:
    """The places in a list of slices, in runs with no gap. A NIfTI file has one step between its slices."""
    return np.split(np.arange(len(scored)), np.flatnonzero(np.diff(scored) != 1) + 1)


def _folder(key: RowKey, info: CaseInfo, first_slice: int) -> PurePosixPath:
    condition = "" if key.condition in MAIN_CONDITIONS else slug(key.condition)
    kind = "slice" if info.times_s is None else "series"
    return PurePosixPath(condition, slug(info.subject), f"{kind}-{first_slice:03d}")


def _file_stem(key: RowKey, is_fitted_one_way: bool) -> str:
    words = [dose_tag(key.dose), slug(key.method)]
    if key.variant:
        words.append(slug(key.variant))
    if not is_fitted_one_way:
        is_a_dose = key.train_dose not in (MATCHED_DOSE, MIXED_DOSES, NOT_FITTED)
        words.append(f"fitted-{dose_tag(float(key.train_dose)) if is_a_dose else key.train_dose}")
    if key.repeat:
        words.append(f"repeat{key.repeat + 1}")
    return "_".join(words)


def _write(path: Path, frames: np.ndarray, info: CaseInfo) -> None:
    """Every method has the same reference, which is written once."""
    if path.name == "reference.nii.gz" and path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scan = Scan(frames[0], info.spacing_mm)
    if info.times_s is not None:
        scan = Scan(frames, info.spacing_mm, np.array(info.times_s))
    write(scan, path)
