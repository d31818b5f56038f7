"""Writing a scan as a derived DICOM series."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

from ctsim.errors import InputError
from ctsim.files import atomic
from ctsim.io.dicom_index import quietly
from ctsim.io.space import as_stored, spacing_of
from ctsim.scan import Scan

OUR_NAME = re.compile(r"derived-\d{5,}\.dcm")
# Tags about the old pixels, which would be wrong for the new ones.
STALE = """SmallestImagePixelValue LargestImagePixelValue SmallestPixelValueInSeries LargestPixelValueInSeries
    PixelPaddingValue PixelPaddingRangeLimit IconImageSequence ModalityLUTSequence ExtendedOffsetTable
    ExtendedOffsetTableLengths PlanarConfiguration""".split()  # noqa: SIM905
# Tags that a CT image must have, if only empty.
EMPTY = """PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber KVP
    ReferringPhysicianName Manufacturer PositionReferenceIndicator AcquisitionNumber""".split()  # noqa: SIM905


def _sources(scan: Scan) -> tuple[tuple[Path, int], ...]:
    sources = scan.origin.dicom_frames if scan.origin else ()
    return sources if len(sources) == scan.frames.shape[0] * as_stored(scan)[0].shape[-3] else ()


def is_single_file(scan: Scan, path: Path) -> bool:
    """Whether ``path`` is to be one file or a folder. Refuses a name that cannot be either."""
    files = len({file for file, _ in _sources(scan)}) or scan.frames.shape[0] * as_stored(scan)[0].shape[-3]
    from_one_file = bool(_sources(scan) and scan.origin and scan.origin.path.is_file())
    if path.is_dir():
        if not all(OUR_NAME.fullmatch(entry.name) for entry in path.iterdir()):
            raise InputError(f"{path}: this folder holds other files. Choose a new or empty one")
        return False
    if path.suffix.lower() in (".dcm", ".ima") or from_one_file or path.exists():
        if files > 1:
            raise InputError(f"{path}: the scan makes {files} DICOM files. Name a folder, or use .nii.gz")
        return True
    return False


def write(scan: Scan, path: Path, description: str) -> None:
    """One file for each source file, with its geometry and tags; plain CT images if the source was not DICOM."""
    pixels, affine = as_stored(scan)
    slices = pixels.shape[-3]
    frames = pixels if pixels.ndim == 4 else pixels[None]
    by_file: dict[Path | int, dict[int, int]] = {}
    sources: Sequence[tuple[Path | int, int]] = _sources(scan) or [(n, 0) for n in range(len(frames) * slices)]
    for number, (file, frame) in enumerate(sources):
        by_file.setdefault(file, {})[frame] = number
    slope = max(1, int(np.ceil(max(-scan.hu.min(), scan.hu.max()) / 32767)))
    series, study, space = generate_uid(), generate_uid(), generate_uid()
    single = is_single_file(scan, path)
    with atomic(path) as temporary:
        if not single:
            temporary.mkdir()
        for count, (file, numbers) in enumerate(by_file.items(), start=1):
            if isinstance(file, Path):
                with quietly(file):
                    data = _derived_from(pydicom.dcmread(file, stop_before_pixels=True, force=True))
            else:
                time_s = 0.0 if scan.times_s is None else scan.times_s[file // slices]
                data = _plain(affine, file % slices, time_s, study, space)
                data.InstanceNumber = count
            images = np.stack([frames[divmod(numbers[frame], slices)] for frame in sorted(numbers)])
            data.SeriesInstanceUID, data.SeriesDescription = series, description[:64]
            data.DerivationDescription = description
            _set_pixels(data, images, slope)
            with quietly(path, "cannot be written"):
                target = temporary if single else temporary / f"derived-{count:05d}.dcm"
                pydicom.dcmwrite(target, data, enforce_file_format=True)


def _derived_from(source: Dataset) -> Dataset:
    source.remove_private_tags()
    data = Dataset({element.tag: element for element in source if element.keyword not in STALE})
    link = Dataset()
    data.SOPClassUID = link.ReferencedSOPClassUID = source.get("SOPClassUID", CTImageStorage)
    link.ReferencedSOPInstanceUID = source.get("SOPInstanceUID", "")
    data.SourceImageSequence = [link]
    data.ImageType = ["DERIVED", "SECONDARY", *(np.atleast_1d(source.get("ImageType", [])).tolist()[2:] or ["AXIAL"])]
    data.SeriesNumber = int(source.get("SeriesNumber") or 0) % 1000000 + 1000
    return data


def _plain(affine: np.ndarray, number: int, time_s: float, study: str, space: str) -> Dataset:
    def decimals(values: np.ndarray) -> list[str]:
        return [format_number_as_ds(float(value)) for value in values.ravel()]

    data = Dataset()
    for keyword in EMPTY:
        setattr(data, keyword, None)
    lps, spacing = affine[:3] * [[-1], [-1], [1]], np.array(spacing_of(affine))
    data.SOPClassUID, data.Modality, data.SeriesNumber = CTImageStorage, "CT", 1
    data.StudyInstanceUID, data.FrameOfReferenceUID = study, space
    data.ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    data.ImagePositionPatient = decimals(lps @ (0, 0, number, 1))
    data.ImageOrientationPatient = decimals((lps[:, :2] / spacing[:0:-1]).T)
    data.SliceThickness, *data.PixelSpacing = decimals(spacing)
    moment = datetime(2000, 1, 1, 12) + timedelta(seconds=time_s)
    data.AcquisitionDate, data.AcquisitionTime = f"{moment:%Y%m%d}", f"{moment:%H%M%S.%f}"
    return data


def _set_pixels(data: Dataset, hu: np.ndarray, slope: int) -> None:
    groups = [*data.get("PerFrameFunctionalGroupsSequence", []), *data.get("SharedFunctionalGroupsSequence", [])]
    holders = [item for group in groups for item in group.get("PixelValueTransformationSequence", [])]
    for holder in holders + [data] * (not holders or "RescaleSlope" in data):
        holder.RescaleSlope, holder.RescaleIntercept, holder.RescaleType = slope, 0, "HU"
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    stored = np.rint(hu / slope).astype("<i2")
    data.set_pixel_data(stored if len(stored) > 1 else stored[0], "MONOCHROME2", 16)
    if groups:
        data.NumberOfFrames = len(stored)
