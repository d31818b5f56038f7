"""Finding the CT images among a folder's files, from their headers alone."""

import filecmp
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.valuerep import DA, DT, TM

from ctsim.errors import InputError, blame
from ctsim.scan import check_size

CT_CLASSES = ("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.5.1.4.1.1.2.1", "1.2.840.10008.5.1.4.1.1.2.2")
DAY_S = 86400.0
# Where an enhanced multi-frame file keeps what a classic file has at its top level.
GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "RescaleType": "PixelValueTransformationSequence",
    "FrameAcquisitionDateTime": "FrameContentSequence",
    "ConvolutionKernel": "CTReconstructionSequence",
}
_KEYWORDS = """SOPClassUID SOPInstanceUID SeriesInstanceUID SeriesNumber SeriesDescription PatientID Modality ImageType
    AcquisitionDateTime AcquisitionDate AcquisitionTime ContentDate ContentTime TriggerTime NumberOfFrames
    SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence SamplesPerPixel PhotometricInterpretation
    Rows Columns BitsAllocated BitsStored HighBit PixelRepresentation PixelPaddingValue PixelPaddingRangeLimit
    ExtendedOffsetTable ExtendedOffsetTableLengths PixelData"""
TAGS: list[Any] = [pydicom.tag.Tag(keyword) for keyword in (*_KEYWORDS.split(), *GROUPS)]  # all that is read


@dataclass(frozen=True)
class Image:
    """One CT image: a classic file, or a frame of a multi-frame file. Positions are LPS millimetres."""

    path: Path
    frame: int
    instance: str
    series: str
    series_number: str
    description: str
    patient: str = field(repr=False)  # for telling subjects apart; it must not reach any result
    shape: tuple[int, int]
    pixel_mm: tuple[float, float]
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    thickness_mm: float | None
    kernel: str
    slope: float
    intercept: float
    padding_hu: tuple[float, float] | None
    clocks_s: tuple[float | None, ...]  # the header's times, the most trusted first
    header: pydicom.Dataset = field(repr=False, compare=False)  # its pixels are still on disk

    @property
    def normal(self) -> np.ndarray:
        """The unit vector across the slice."""
        (a, b, c), (d, e, f) = self.orientation[:3], self.orientation[3:]
        return np.array([b * f - c * e, c * d - a * f, a * e - b * d])

    @property
    def height_mm(self) -> float:
        """The position along the normal."""
        return float(self.normal @ self.position)


class _NotAnImage(Exception):
    """A file that belongs in a study folder, but not in a volume."""


@contextmanager
def quietly(path: Path, failure: str = "is damaged or truncated") -> Iterator[None]:
    """Name the file in any failure, and hush pydicom's remarks on values that break the standard harmlessly."""
    with blame(path, failure), warnings.catch_warnings(action="ignore"):
        yield


def index(files: Iterable[Path]) -> tuple[list[Image], Counter[str]]:
    """The CT images among ``files``, and how many files were left out for each reason."""
    images: list[Image] = []
    skipped: Counter[str] = Counter()
    first_with: dict[tuple[object, ...], Path] = {}
    for path in files:
        with quietly(path):
            try:
                found = _images_in(path)
            except _NotAnImage as reason:
                skipped[str(reason)] += 1
                continue
        twin = first_with.setdefault((found[0].instance, found[0].position), path)
        if twin != path and filecmp.cmp(twin, path, shallow=False):
            skipped["a copy of another file"] += 1
        else:
            images += found
    return images, skipped


def by_series(images: Iterable[Image]) -> list[list[Image]]:
    """Group images by series, in the order met."""
    groups: dict[tuple[str, str], list[Image]] = {}
    for image in images:
        groups.setdefault((image.patient, image.series), []).append(image)
    return list(groups.values())


def _images_in(path: Path) -> list[Image]:
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] != b"DICM" and start[:2] != b"\x08\x00" and path.suffix.lower() not in (".dcm", ".ima"):
        raise _NotAnImage("not DICOM")
    data = pydicom.dcmread(path, defer_size=1 << 10, force=True, specific_tags=TAGS)
    kind = data.file_meta.get("MediaStorageSOPClassUID") or data.get("SOPClassUID")
    if kind is None and "Modality" not in data:
        raise InputError("is damaged or truncated: it has no DICOM header")
    if "PixelData" not in data:
        if kind in CT_CLASSES:
            raise InputError("is truncated: the header ends before the pixels")
        raise _NotAnImage("a directory, report or other object with no pixels")
    if data.get("Modality") != "CT":
        raise _NotAnImage(f"not in HU (modality {data.get('Modality')})")
    image_type = " ".join(np.atleast_1d(data.get("ImageType") or [])).upper()
    if "LOCALIZER" in image_type:
        raise _NotAnImage("a localiser")
    if "projection" in str(data.get("SeriesDescription", "")).lower():
        raise _NotAnImage("projection data")
    if data.get("SamplesPerPixel", 1) != 1 or "DOSE" in image_type or "SCREEN" in image_type:
        raise _NotAnImage("not in HU (a picture or dose report)")
    frames = int(data.get("NumberOfFrames") or 1)
    check_size((frames, data.Rows, data.Columns))
    if (data.Rows * data.Columns * frames) > 2000 * path.stat().st_size or max(data.Rows, data.Columns) > 8192:
        raise InputError(f"claims an absurd size for its length: {frames} x {data.Rows} x {data.Columns} pixels")
    if frames > 1 and "PerFrameFunctionalGroupsSequence" not in data:
        raise InputError(f"holds {frames} frames, but no position for each")
    return [_image(path, data, frame, image_type) for frame in range(frames)]


def _image(path: Path, data: pydicom.Dataset, frame: int, image_type: str) -> Image:
    groups = [
        *data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1],
        *data.get("SharedFunctionalGroupsSequence", []),
    ]

    def value(keyword: str) -> Any:
        holders = [item for group in groups for item in group.get(GROUPS[keyword], [])]
        return next((holder.get(keyword) for holder in (*holders, data) if keyword in holder), None)

    unit = str(value("RescaleType") or "HU").upper()
    # "US" means unspecified, which some scanners write on original images that the standard requires to be in HU.
    if not unit.startswith(("HU", "HOUNSFIELD")) and not (unit == "US" and image_type.startswith("ORIGINAL")):
        raise _NotAnImage(f"not in HU (rescale type {unit})")
    geometry = [value(keyword) for keyword in ("PixelSpacing", "ImagePositionPatient", "ImageOrientationPatient")]
    if value("RescaleIntercept") is None or not all(geometry):
        lack = "a rescale intercept, so not in HU" if all(geometry) else "pixel spacing, position or orientation"
        if data.get("SOPClassUID") in CT_CLASSES and "AXIAL" in image_type:
            raise InputError(f"is a CT slice without {lack}")
        raise _NotAnImage(f"an image without {lack}")
    pixel, position, orientation = (tuple(map(float, numbers)) for numbers in geometry)
    slope, intercept = float(value("RescaleSlope") or 1), float(value("RescaleIntercept"))
    thickness = value("SliceThickness")
    return Image(
        path=path,
        frame=frame,
        instance=str(data.get("SOPInstanceUID", "")),
        series=str(data.get("SeriesInstanceUID", "")),
        series_number=str(data.get("SeriesNumber") or ""),
        description=str(data.get("SeriesDescription") or ""),
        patient=str(data.get("PatientID") or ""),
        shape=(data.Rows, data.Columns),
        pixel_mm=(pixel[0], pixel[1]),
        position=position,
        orientation=orientation,
        thickness_mm=float(thickness) if thickness and thickness > 0 else None,
        kernel=str(value("ConvolutionKernel") or ""),
        slope=slope,
        intercept=intercept,
        padding_hu=_padding(data, slope, intercept),
        header=data,
        clocks_s=_clocks(data, value("FrameAcquisitionDateTime") or data.get("AcquisitionDateTime")),
    )


def _padding(data: pydicom.Dataset, slope: float, intercept: float) -> tuple[float, float] | None:
    first = data.get("PixelPaddingValue")
    if not isinstance(first, int):
        return None
    # The tag is often written unsigned beside signed pixels, and the reverse.
    stored = (np.array([first, data.get("PixelPaddingRangeLimit", first)]) & 0xFFFF).astype(np.uint16)
    low, high = sorted((stored.view(np.int16) if data.PixelRepresentation else stored) * slope + intercept)
    return float(np.float32(low)), float(np.float32(high))


def _clocks(data: pydicom.Dataset, stamp: str | None) -> tuple[float | None, ...]:
    def seconds(day: date | None, time: Any) -> float:
        days = day.toordinal() - 730000 if day else 0
        return days * DAY_S + time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6

    def read(kind: str) -> float | None:
        try:
            if kind == "stamp":
                return seconds(DT(stamp), DT(stamp)) if stamp else None
            if f"{kind}Time" not in data:
                return None
            if kind == "Trigger":
                return float(data.TriggerTime) / 1000
            return seconds(DA(data.get(f"{kind}Date") or ""), TM(data[f"{kind}Time"].value.replace(":", "")))
        except (AttributeError, KeyError, TypeError, ValueError):
            return None  # absent, or blanked by an anonymiser

    return tuple(map(read, ("stamp", "Acquisition", "Trigger", "Content")))
