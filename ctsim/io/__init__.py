"""Reading and writing scans. Whatever the file's orientation, x runs to the left, y to the back and z to the head."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ctsim.errors import InputError, blame
from ctsim.files import PathArg, atomic, protect_inputs
from ctsim.io import nifti
from ctsim.io.values import check_hounsfield, replace_padding
from ctsim.scan import Scan, check_size

OTHER_FORMATS = {
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".mha",
    ".mhd",
    ".nrrd",
    ".npz",
    ".h5",
    ".gz",
    ".zip",
    ".mat",
}


def load(
    path: PathArg, *, series: str | int | None = None, spacing_mm: Sequence[float] | None = None, regular: bool = True
) -> Scan:
    """Read a DICOM file or folder, a NIfTI file, or a ``.npy`` array of HU with its ``spacing_mm``.

    ``series`` chooses among a folder's CT series, by number, UID or part of the description. With ``regular=False``,
    DICOM slices that are tilted or unevenly spaced are stacked as they are, for work that takes a slice at a time.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    with blame(path):
        if path.suffix.lower() == ".npy":
            return _read_array(path, spacing_mm)
        if spacing_mm is not None:
            raise InputError("has its own spacing; one can be stated only for .npy")
        if nifti.is_nifti(path):
            return nifti.read(path)
    from ctsim.io import dicom_read

    return dicom_read.read(path, series, regular)


def save(scan: Scan, path: PathArg, *, description: str = "derived") -> None:
    """Write NIfTI (``.nii``, ``.nii.gz``), ``.npy``, or for any other name DICOM, in the space that ``scan`` came from.

    DICOM is a derived series in whole HU, which keeps the source's patient and study tags.
    """
    path = Path(path)
    check_destination(scan, path)
    if nifti.is_nifti(path):
        nifti.write(scan, path)
    elif path.suffix.lower() == ".npy":
        with atomic(path) as temporary, temporary.open("wb") as file:
            np.save(file, scan.hu)
    else:
        from ctsim.io import dicom_write

        dicom_write.write(scan, path, description)


def is_dicom_name(path: PathArg) -> bool:
    """Whether :func:`save` writes DICOM under this name."""
    return not nifti.is_nifti(Path(path)) and Path(path).suffix.lower() != ".npy"


def check_destination(scan: Scan, path: PathArg) -> None:
    """Raise now whatever :func:`save` would refuse, so that a command can ask before its long work."""
    path = Path(path)
    if scan.origin:
        protect_inputs(path, scan.origin.path)
    if is_dicom_name(path):
        if path.suffix.lower() in OTHER_FORMATS:
            raise InputError(f"{path}: cannot write {path.suffix}. Use .nii, .nii.gz, .npy, .dcm or a folder for DICOM")
        from ctsim.io import dicom_write

        dicom_write.is_single_file(scan, path)
    elif path.is_dir():
        raise InputError(f"{path}: is a folder")
    elif scan.origin and scan.origin.irregular:
        raise InputError(f"{path}: only DICOM can hold these slices: {scan.origin.irregular}")


def _read_array(path: Path, spacing_mm: Sequence[float] | None) -> Scan:
    if spacing_mm is None:
        raise InputError("a .npy file holds no spacing. State it: --spacing Z Y X, or spacing_mm=(z, y, x)")
    stored = np.load(path, mmap_mode="r")
    check_size(stored.shape)
    scan = Scan(np.array(stored, np.float32), spacing_mm)
    check_hounsfield(scan.hu, stored.dtype)
    for frame in scan.frames:
        for image in frame:
            replace_padding(image)
    return scan
