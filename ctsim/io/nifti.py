"""NIfTI, through nibabel."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from ctsim.errors import InputError
from ctsim.files import atomic
from ctsim.io.space import as_stored, inverse, spacing_of, to_suite, turn
from ctsim.io.values import check_hounsfield, replace_padding
from ctsim.scan import Origin, Scan, check_size
from ctsim.threads import spans

MM_PER_UNIT = {"meter": 1000.0, "micron": 1e-3}
SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
TIMES = b"frame times in seconds:"  # opens the comment that holds uneven times, which the header cannot
MOST_COMPRESSION = 1100  # deflate's limit is 1032 to 1


def is_nifti(path: Path) -> bool:
    """Whether the name is that of a NIfTI file."""
    return path.name.lower().endswith((".nii", ".nii.gz"))


def _open(path: Path, mode: str) -> Any:
    return igzip.open(path, mode, compresslevel=1) if path.suffix.lower() == ".gz" else path.open(mode)


def read(path: Path, hounsfield: bool = True) -> Scan:
    """Read a volume or series. Without ``hounsfield`` the values may be anything, and stay as they are."""
    peek: Any = nibabel.load(path)
    header, shape = peek.header, (*peek.shape, 1, 1)[: max(3, len(peek.shape))]
    check_size(shape)
    room = path.stat().st_size * (MOST_COMPRESSION if path.suffix.lower() == ".gz" else 1)
    if np.prod(shape, dtype=float) * header.get_data_dtype().itemsize > room:
        raise InputError(f"is truncated: the file is too short for the {' x '.join(map(str, shape))} voxels it claims")
    if any(count > 1 for count in shape[4:]) or header.get_data_dtype().kind not in "iuf":
        raise InputError(f"is not a CT volume or series: it holds {shape} values of type {header.get_data_dtype()}")
    space_unit, time_unit = header.get_xyzt_units()
    stored_affine = np.diag([*[MM_PER_UNIT.get(space_unit, 1.0)] * 3, 1]) @ peek.affine
    directions = stored_affine[:3, :3] / spacing_of(stored_affine)[::-1]
    if shape[2] > 1 and (skew := np.abs(directions.T @ directions - np.eye(3)).max()) > 0.005:
        raise InputError(
            f"its axes are sheared by {np.degrees(np.arcsin(skew)):.1f}°, as by gantry tilt. Resample it first"
        )
    axes, affine = to_suite(stored_affine, shape[:3])

    frames = shape[3] if len(shape) > 3 else 1
    hu = np.empty((frames, *np.array(shape[:3])[np.argsort(axes[:, 0])][::-1]), np.float32)
    origin = Origin(path, affine, axes, nifti_header=header)
    stored = turn(hu, inverse(axes))
    with _open(path, "rb") as file:
        voxels = type(peek).from_stream(file).dataobj.reshape((*shape[:3], frames))
        for frame in range(frames):
            for some in spans(shape[2], 16):
                stored[frame, some] = voxels[:, :, some, frame].T
        file.read(1 << 20)  # gzip checks its sum at the end
    times = _times(header, frames, SECONDS_PER_UNIT.get(time_unit)) if frames > 1 else None
    scan = Scan(hu if frames > 1 else hu[0], spacing_of(affine), times, origin)
    if hounsfield:
        check_hounsfield(hu, header.get_data_dtype() if peek.dataobj.slope == 1 else hu.dtype)
        for image in hu.reshape(-1, *hu.shape[2:]):
            replace_padding(image)
    return scan


def _times(header: Any, frames: int, unit_s: float | None) -> np.ndarray | None:
    for extension in header.extensions:
        if extension.content.startswith(TIMES):
            times = np.array(extension.content[len(TIMES) :].rstrip(b"\0").split(), float)
            if len(times) == frames:
                return times
    # A step with no unit is whatever the writer left there, usually 1, so it is not taken for seconds.
    step = float(header["pixdim"][4]) * (unit_s or 0)
    return np.arange(frames) * float(f"{step:.7g}") if step > 0 else None


def write(scan: Scan, path: Path) -> None:
    """Write float32 values on the axes, and in the space, of the scan's source."""
    pixels, affine = as_stored(scan)
    image = nibabel.Nifti1Image(pixels.T, affine)
    source = scan.origin.nifti_header if scan.origin else None
    code = int(source["sform_code"] or source["qform_code"] or 1) if source is not None else 1
    image.set_qform(affine, code)
    image.set_sform(affine, code)
    image.header.set_xyzt_units("mm", None if scan.times_s is None else "sec")
    if scan.times_s is not None and len(scan.times_s) > 1:
        steps = np.diff(scan.times_s)
        even = np.allclose(steps, steps[0])
        image.header["pixdim"][4] = steps[0] if even else 0
        if not even or scan.times_s[0] != 0:
            listed = TIMES + "".join(f" {time!r}" for time in scan.times_s.tolist()).encode()
            image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", listed))
    with atomic(path) as temporary, _open(temporary, "wb") as file:
        image.to_stream(file)
