"""Reading and writing scans. Whatever the file's orientation, x runs to the left, y to the back and z to the head.

The DICOM modules are imported only when they are needed, since pydicom is slow to load.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctsim.io import formats, itk, nifti, positions
from ctsim.io.values import accept_as_hounsfield
from ctsim.scan import MIN_SERIES_FRAMES, Scan, check_finite, check_size
from ctsim.support.cli import log
from ctsim.support.errors import InputError, errors_naming
from ctsim.support.files import PathArg
from ctsim.support.memory import check_memory
from ctsim.support.outputs import check_file, protect_inputs, replacing


def load(
    path: PathArg,
    *,
    series: str | int | None = None,
    acquisition: int | None = None,
    spacing_mm: Sequence[float] | None = None,
    regular: bool = True,
) -> Scan:
    """Read a CT volume or series. Whatever is left out or resampled is logged as a warning.

    Args:
        path: A DICOM file or folder, NIfTI, MetaImage, NRRD, or a ``.npy`` array of HU.
        series: Which of a folder's CT series to read: its number, its UID or part of its description.
        acquisition: Which of a series' passes over the body to read.
        spacing_mm: The ``(z, y, x)`` spacing of a ``.npy`` array. Other formats hold their own.
        regular: Resample unevenly spaced slices to an even grid. If false they stay as they were scanned, and every
            acquisition is taken, for work that takes a slice at a time.

    Returns:
        The scan in HU, with the padding outside the field set to -1024.

    Raises:
        InputError: If the file is damaged or not in HU, or if a series or an acquisition must be chosen.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/air.npy", np.full((2, 16, 16), -1000))
    ...     load(f"{folder}/air.npy", spacing_mm=(3, 1, 1)).hu.shape
    (2, 16, 16)
    """
    scan = read(Path(path), series=series, acquisition=acquisition, spacing_mm=spacing_mm, regular=regular)
    for note in notes_on(scan):
        log.warning(f"note: {path}: {note}")
    return scan


def read(
    path: Path,
    *,
    series: str | int | None = None,
    acquisition: int | None = None,
    spacing_mm: Sequence[float] | None = None,
    regular: bool = True,
) -> Scan:
    """The same as :func:`load`, without logging."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    is_array = path.is_file() and path.suffix.lower() == ".npy"
    if spacing_mm is not None and not is_array:
        raise InputError(f"{path}: has its own spacing; one can be stated only for .npy")
    if is_array or is_whole_volume(path):
        with errors_naming(path):
            scan = _read_array(path, spacing_mm) if is_array else read_volume(path)
            return scan if acquisition is None else _one_frame(scan, acquisition)
    from ctsim.io import dicom_read

    scan = dicom_read.read(path, series, acquisition)
    if not regular:
        return scan
    with errors_naming(path):
        is_a_few_untimed_frames = scan.hu.ndim == 4 and scan.times_s is None and len(scan.hu) < MIN_SERIES_FRAMES
        if is_a_few_untimed_frames and scan.origin:
            raise InputError(
                f"holds the acquisitions {scan.origin.acquisitions}, which repeat the same positions. "
                f"{positions.ACQUISITION_HINT}"
            )
        return positions.on_even_grid(scan)


def is_whole_volume(path: Path) -> bool:
    """Whether :func:`read_volume` takes this file."""
    return path.is_file() and (formats.is_nifti(path) or formats.has_suffix(path, formats.ITK))


def read_volume(path: Path, hounsfield: bool = True) -> Scan:
    """Read NIfTI, MetaImage or NRRD. Without ``hounsfield`` the values may be anything, and stay as they are."""
    if formats.has_suffix(path, formats.ITK):
        return itk.read(path, hounsfield)
    return nifti.read(path, hounsfield)


def notes_on(scan: Scan) -> list[str]:
    """What a user should know about how a scan was read."""
    if scan.origin is None:
        return []
    notes = list(scan.origin.notes)
    if scan.origin.tilt_deg:
        notes.append(f"the gantry was tilted by {scan.origin.tilt_deg:.1f}°; each slice is taken in its own plane")
    if scan.origin.places:
        notes.append("its slices are not evenly spaced, and are taken slice by slice at their own positions")
    if scan.hu.ndim == 4 and not scan.is_time_series:
        notes.append(f"its {len(scan.hu)} acquisitions are taken as still images; --acquisition chooses one")
    return notes


def save(scan: Scan, path: PathArg, *, description: str = "derived", overwrite: bool = False) -> None:
    """Write a scan in the space that it came from.

    Args:
        scan: What to write.
        path: A name that ends in ``.nii``, ``.nii.gz`` or ``.npy``. Any other name gets DICOM: a derived series in
            whole HU, which keeps the source's patient and study tags.
        description: The DICOM series' description, or the NIfTI header's.
        overwrite: Replace even a file that the suite did not write, or that has changed since. The scan's own source
            is never replaced.

    Raises:
        InputError: If the place cannot or must not be written, or the format cannot hold the scan.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(Scan(np.full((2, 16, 16), -1000), (3, 1, 1)), f"{folder}/series")
    ...     load(f"{folder}/series").spacing_mm
    (3.0, 1.0, 1.0)
    """
    path = Path(path)
    check_destination(scan, path, overwrite)
    if formats.is_dicom_name(path) and not _is_one_dicom_file(scan, path):
        write(scan, path, description)
    else:
        with replacing(path, overwrite) as temporary:
            write(scan, temporary, description, shown_as=path)


def write(scan: Scan, path: Path, description: str = "derived", shown_as: Path | None = None) -> None:
    """Write as :func:`save` does, but replace whatever is there.

    If ``path`` is a temporary name, ``shown_as`` is the final one, which chooses the format and appears in messages.
    """
    name = shown_as or path
    with errors_naming(name, "cannot be written"):
        check_finite(scan.hu, "was not written, because the result")
    if formats.is_dicom_name(name):
        from ctsim.io import dicom_write

        with errors_naming(name, "cannot be written"):
            dicom_write.write(scan, path, description, one_file=_is_one_dicom_file(scan, name))
        return
    even = positions.on_even_grid(scan)
    if scan.origin and even.origin:
        new_notes = even.origin.notes[len(scan.origin.notes) :]
        for note in new_notes:
            log.warning(f"note: {name} can hold only an even grid: {note}. DICOM keeps the slices as they are")
    if formats.has_suffix(name, formats.NIFTI):
        nifti.write(even, path, compressed=formats.is_gzipped(name), description=description)
    else:
        with path.open("wb") as file:
            np.save(file, even.hu)


def check_destination(scan: Scan, path: PathArg, overwrite: bool = False) -> None:
    """Raise now whatever :func:`save` would refuse, so that a command can ask before its long work."""
    path = Path(path)
    if scan.origin:
        protect_inputs(path, *formats.files_of(scan.origin.path))
    if not formats.is_dicom_name(path):
        check_file(path, overwrite)
        try:
            positions.check_can_be_even(scan)
        except InputError as error:
            raise InputError(f"{path}: only DICOM can hold this scan as it is: it {error}") from None
    elif formats.has_suffix(path, formats.NOT_WRITTEN):
        raise InputError(f"{path}: cannot write {path.suffix}. Use .nii, .nii.gz, .npy, .dcm or a folder for DICOM")
    elif _is_one_dicom_file(scan, path):
        check_file(path, overwrite)
    else:
        from ctsim.io import dicom_write

        dicom_write.check_series_folder(path, overwrite)


def _is_one_dicom_file(scan: Scan, path: Path) -> bool:
    from ctsim.io import dicom_write

    return dicom_write.is_single_file(scan, path)


def _read_array(path: Path, spacing_mm: Sequence[float] | None) -> Scan:
    if spacing_mm is None:
        raise InputError("a .npy file holds no spacing. State it: --spacing Z Y X, or spacing_mm=(z, y, x)")
    stored = np.load(path, mmap_mode="r")
    check_size(stored.shape)
    check_memory(math.prod(stored.shape), "its voxels")
    if stored.dtype.kind not in "iuf":
        raise InputError(f"is not in HU: its values are of type {stored.dtype}")
    scan = Scan(np.array(stored, np.float32), spacing_mm)
    accept_as_hounsfield(scan, stored.dtype)
    return scan


def _one_frame(scan: Scan, acquisition: int) -> Scan:
    if not 1 <= acquisition <= len(scan.frames):
        raise InputError(f"has no acquisition {acquisition}; it has {len(scan.frames)}, counted from 1")
    return replace(scan, hu=scan.frames[acquisition - 1].copy(), times_s=None, slice_delays_s=None)
