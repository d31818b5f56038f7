"""Surveying ``--data``: which subjects it holds, and which of their images pair up."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ctsim.errors import InputError
from ctsim.files import files_under
from ctsim.io import dicom_read, load, nifti
from ctsim.io.dicom_index import Image, by_series, index
from ctsim.progress import progress_bar
from ctsim.scan import Scan
from ctsim.sheets import read_sheet

Pixels = Path | list[Image]  # a NIfTI file, or DICOM images in order
SAME_SLICE_MM = 0.1


@dataclass
class Part:
    """A volume, a lone slice or a series, with any low-dose versions of it."""

    full: Pixels
    low: dict[float, Pixels] = field(default_factory=dict)


@dataclass
class Finding:
    """Subjects, under their public names if ``named`` and otherwise under keys that must not reach any result."""

    layout: str
    named: bool
    subjects: dict[str, list[Part]] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    roles: dict[str, str] = field(default_factory=dict)
    noise: str | None = None  # whether low-dose images share the reference's noise, if the layout says

    def add(self, subject: str, parts: list[Part]) -> None:
        """Give a subject more parts."""
        if parts:
            self.subjects.setdefault(subject, []).extend(parts)


def read_pixels(pixels: Pixels) -> Scan:
    """Load a part's images."""
    if isinstance(pixels, Path):
        return load(pixels)
    return dicom_read.stack(pixels, pixels[0].path if len(pixels) == 1 else pixels[0].path.parent)


def indexed(files: list[Path], skipped: Counter[str]) -> list[Image]:
    """The axial CT images among the files."""
    images, left_out = index(progress_bar(files, what="reading headers", unit="file"))
    skipped.update(left_out)
    axial = [image for image in images if abs(image.normal[2]) > 0.7]
    skipped.update(["not axial"] * (len(images) - len(axial)))
    return axial


def runs(images: list[Image]) -> list[list[Image]]:
    """A series' images as one timed series or one regular volume, or failing that as lone slices."""
    ordered = sorted(images, key=lambda image: image.position[2])
    if not dicom_read.why_mixed(images) and (arranged := dicom_read.arrange(images)):
        slices = arranged[0][0]
        # Slices much further apart than they are thick are samples, not a volume.
        close = len(slices) < 2 or slices[1].height_mm - slices[0].height_mm <= 2.01 * (
            slices[0].thickness_mm or np.inf
        )
        if not dicom_read.why_irregular(slices) and (close or arranged[1] is not None):
            return [ordered]
        if arranged[1] is not None and len(arranged[1]) >= dicom_read.LEAST_SERIES_AS_FRAMES:
            return dicom_read.by_position(images)
    return [[image] for image in ordered]


def paired(subject: str, full: list[Image], lows: dict[float, list[Image]], skipped: Counter[str]) -> list[Part]:
    """Parts of the full-dose slices that every low-dose series has at the same position."""
    partners: dict[float, dict[Image, Image]] = {}
    for dose, low in lows.items():
        for images in (full, low):
            if len(dicom_read.by_position(images)) < len(images):
                raise InputError(
                    f"{images[0].path.parent}: positions repeat, so the slices of {subject} cannot be paired"
                )
        if mixed := dicom_read.why_mixed([*full, *low]):
            raise InputError(f"{low[0].path.parent}: cannot be paired with the full dose of {subject}: {mixed}")
        places = np.array([image.position for image in low])
        gaps = [np.abs(places - image.position).max(axis=1) for image in full]
        partners[dose] = {
            image: low[gap.argmin()] for image, gap in zip(full, gaps, strict=True) if gap.min() <= SAME_SLICE_MM
        }
    kept = [image for image in full if all(image in found for found in partners.values())]
    if not kept:
        raise InputError(
            f"{full[0].path.parent}: no low-dose slice of {subject} lies at the position of a full-dose one"
        )
    skipped.update(["no partner at its position"] * sum(len(images) - len(kept) for images in (full, *lows.values())))
    return [
        Part(run, {dose: [found[image] for image in run] for dose, found in partners.items()}) for run in runs(kept)
    ]


def find_collection(files: list[Path], images: list[Image], skipped: Counter[str]) -> Finding:
    """Any folder: a subject is a PatientID, or else a series or a NIfTI file."""
    finding = Finding("collection", named=False, skipped=skipped)
    for file in files:
        finding.add(f"file {file}", [Part(file)])
    for series in dicom_read.join_frames(by_series(images)):
        first = series[0]
        finding.add(
            f"patient {first.patient}" if first.patient else f"series {first.series or first.path}",
            list(map(Part, runs(series))),
        )
    return finding


def manifest_rows(path: Path) -> Iterator[tuple[str, Any, Any, Path | None]]:
    """For each row: how to name it in a message, its cells, and its two paths."""
    sheet = read_sheet(path, ["subject", "full"], ["low", "dose", "role", "noise"])
    for line, row in sheet.reindex(
        columns=["subject", "full", "low", "dose", "role", "noise"], fill_value=""
    ).iterrows():
        where = f"{path}: line {line}"
        if not row.subject or not row.full or bool(row.low) != bool(row.dose):
            raise InputError(
                f"{where}: needs a subject and a full-dose path, and a dose exactly if it has a low-dose path"
            )
        full, low = (path.parent / cell.replace("\\", "/") if cell else None for cell in (row.full, row.low))
        for named in filter(None, (full, low)):
            if not named.exists():
                raise InputError(f"{where}: {named}: no such file or folder")
        yield where, row, full, low


def find_manifest(path: Path) -> Finding:
    """A CSV file of subjects and their full-dose and low-dose scans."""
    finding = Finding("manifest", named=True)
    pairs: dict[tuple[str, Path], dict[float, Path]] = {}
    spellings: dict[str, str] = {}
    for where, row, full, low in manifest_rows(path):
        subject = spellings.setdefault(row.subject.lower(), row.subject)
        role, noise = (
            {"val": "validation", "training": "train"}.get(row.role.lower(), row.role.lower()),
            row.noise.lower(),
        )
        if role not in ("", "train", "validation", "test") or (
            role and finding.roles.setdefault(subject, role) != role
        ):
            raise InputError(f"{where}: a subject has one role, of train, validation and test; not {row.role!r}")
        if noise not in ("", "shared", "independent") or (noise and (finding.noise or noise) != noise):
            raise InputError(f"{where}: noise is shared or independent, the same in every row; not {row.noise!r}")
        finding.noise = finding.noise or noise or None
        lows = pairs.setdefault((subject, full), {})
        if low:
            number = re.fullmatch(r"(\d*\.?\d+)\s*(%?)", row.dose)
            dose = float(number[1]) / (100 if number[2] else 1) if number else 0
            if not 0 < dose < 1 or lows.setdefault(dose, low) != low or low.samefile(full):
                raise InputError(
                    f"{where}: needs its own low-dose scan, at a dose between 0 and 1 such as 0.25 or 25%; it "
                    f"has {row.dose!r}"
                )

    def series_at(place: Path) -> list[Image]:
        found = dicom_read.join_frames(by_series(indexed(files_under(place), finding.skipped)))
        if len(found) != 1:
            raise InputError(f"{place}: holds {len(found)} CT series, where the manifest needs exactly one")
        return found[0]

    for (subject, full), lows in pairs.items():
        if any(map(nifti.is_nifti, (full, *lows.values()))):
            whole: dict[float, Pixels] = {
                dose: low if nifti.is_nifti(low) else runs(series_at(low))[0]
                for dose, low in {1.0: full, **lows}.items()
            }
            finding.add(subject, [Part(whole.pop(1.0), whole)])
        else:
            finding.add(
                subject,
                paired(subject, series_at(full), {dose: series_at(low) for dose, low in lows.items()}, finding.skipped),
            )
    return finding
