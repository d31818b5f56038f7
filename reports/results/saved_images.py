"""``images/``, which ``--save-images`` adds to a results folder: NIfTI files, and an index of them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ctsim.io import read_volume
from ctsim.support.errors import errors_naming
from ctsim.support.files import read_json, write_json
from reports.results.folder import IMAGES_FOLDER
from reports.results.record import Json, Window
from reports.results.samples import Sample, SampleInfo
from reports.results.vocabulary import IMAGE_SAMPLES, MAIN_CONDITIONS

INDEX_FILE = "index.json"


@dataclass(frozen=True, kw_only=True)
class SavedImages:
    """One file of a method's neighbouring slices. Paths are relative to ``images/``."""

    key: Json  # the first columns of their rows in scores.csv
    subject: str
    slices: tuple[int, ...]
    is_series: bool
    file: str
    reference: str


def write_index(folder: Path, saved: Sequence[SavedImages]) -> None:
    """List the files of a results folder's images."""
    write_json(folder / IMAGES_FOLDER / INDEX_FILE, [asdict(one) for one in saved])


def _main_stills(folder: Path) -> list[SavedImages]:
    path = folder / IMAGES_FOLDER / INDEX_FILE
    if not path.exists():
        return []
    with errors_naming(path):
        saved = TypeAdapter(list[SavedImages]).validate_python(read_json(path))
        main = [one for one in saved if one.key["condition"] in MAIN_CONDITIONS and one.key["repeat"] == 0]
    return [one for one in main if not one.is_series]


def saved_slices(folder: Path) -> list[tuple[str, int]]:
    """The subject and number of each still slice that was saved."""
    return list(dict.fromkeys((one.subject, z) for one in _main_stills(folder) for z in one.slices))


def saved_sample(folder: Path, subject: str, z: int, window: Window) -> Sample:
    """One of those slices, from every method and dose."""
    chosen = [one for one in _main_stills(folder) if one.subject == subject and z in one.slices]

    def read(name: str, saved: SavedImages) -> tuple[np.ndarray, float]:
        path = folder / IMAGES_FOLDER / name
        with errors_naming(path):
            scan = read_volume(path, hounsfield=False)
            return scan.hu[saved.slices.index(z)].copy(), scan.spacing_mm[-1]

    reference, pixel_mm = read(chosen[0].reference, chosen[0])
    images = np.array([read(one.file, one)[0] for one in chosen])
    return Sample(
        IMAGE_SAMPLES, SampleInfo(subject, z, window, pixel_mm), [one.key for one in chosen], images, reference
    )
