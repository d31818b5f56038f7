"""NIfTI, through nibabel."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from ctsim.io.formats import READABLE, is_gzipped
from ctsim.io.space import (
    as_stored,
    as_written,
    check_axes,
    describe_spacing,
    inverse,
    spacing_of,
    to_suite,
    turn,
    turned_shape,
)
from ctsim.io.values import accept_as_hounsfield
from ctsim.scan import Origin, Scan, check_size
from ctsim.support.errors import InputError
from ctsim.support.memory import check_memory
from ctsim.support.threads import chunks

MM_PER_UNIT = {"meter": 1000.0, "micron": 1e-3}
SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
# These open the comments that hold times which the header cannot.
TIMES_COMMENT = b"frame times in seconds:"
DELAYS_COMMENT = b"slice delays in seconds:"
SLICES_AT_A_TIME = 16
SCANNER_SPACE = 1  # an sform or qform code
MAX_COMPRESSION = 1100  # deflate's limit is 1032 to 1


def read(path: Path, hounsfield: bool = True) -> Scan:
    """Read a volume or series. Without ``hounsfield`` the values may be anything, and stay as they are."""
    image: Any = nibabel.load(path)
    header = image.header
    if "sform_code" not in header:
        raise InputError(f"is Analyze, which does not say how the patient lay. These formats are read: {READABLE}")
    voxels_file = Path(image.file_map["image"].filename)
    stored_shape, frames = _shape(image, voxels_file)
    space_unit, time_unit = header.get_xyzt_units()
    stored_affine, notes = _affine(image)
    to_mm = MM_PER_UNIT.get(space_unit, 1.0)
    axes, affine = to_suite(np.diag([to_mm, to_mm, to_mm, 1]) @ stored_affine, stored_shape)
    check_axes(affine)

    hu = np.empty((frames, *turned_shape(stored_shape, axes)), np.float32)
    _read_voxels(voxels_file, image.dataobj, into=turn(hu, inverse(axes)))

    times = None
    if frames > 1 and image.shape[3] == frames:  # only the fourth axis is time
        times = _times(header, frames, SECONDS_PER_UNIT.get(time_unit))
    delays = _numbers_in_comment(header, DELAYS_COMMENT, frames * hu.shape[1])
    if delays is not None:
        delays = delays.reshape(frames, -1)
    times_source = None if times is None else "the NIfTI header"
    origin = Origin(path, affine, axes, nifti_header=header, times_source=times_source, notes=notes)
    scan = Scan(hu if frames > 1 else hu[0], spacing_of(affine), times, origin, delays)
    if hounsfield:
        stored_type = header.get_data_dtype() if image.dataobj.slope == 1 else hu.dtype
        accept_as_hounsfield(scan, stored_type, check_lengths=space_unit != "micron")
    return scan


def _open(path: Path, mode: str, compressed: bool) -> Any:
    """Open a file, through ISA-L if it is compressed, since that is quicker than nibabel's own gzip."""
    if compressed:
        return igzip.open(path, mode, compresslevel=1)
    return path.open(mode)


def _read_voxels(voxels_file: Path, proxy: Any, into: np.ndarray) -> None:
    """Fill a ``(t, z, y, x)`` view on the file's axes, a few slices at a time so that no second copy is held."""
    with _open(voxels_file, "rb", is_gzipped(voxels_file)) as file:
        layout = (into.shape[::-1], proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
        voxels = nibabel.arrayproxy.ArrayProxy(file, layout)
        for frame in range(len(into)):
            for slices in chunks(into.shape[1], SLICES_AT_A_TIME):
                into[frame, slices] = voxels[:, :, slices, frame].T
        file.read(1 << 20)  # gzip checks its sum at the end


def _shape(image: Any, voxels_file: Path) -> tuple[tuple[int, ...], int]:
    """The ``(x, y, z)`` size and the number of frames, which ITK puts on the fifth axis."""
    shape = tuple(image.shape)
    while len(shape) < 3:
        shape += (1,)
    kind = image.get_data_dtype()
    check_size(shape)
    room = voxels_file.stat().st_size
    if is_gzipped(voxels_file):
        room *= MAX_COMPRESSION
    if math.prod(shape) * kind.itemsize > room:
        raise InputError(f"is truncated: the file is too short for the {' x '.join(map(str, shape))} voxels it claims")
    if sum(count > 1 for count in shape[3:]) > 1 or kind.kind not in "iuf":
        raise InputError(f"is not a CT volume or series: it holds {shape} values of type {kind}")
    check_memory(math.prod(shape), "its voxels")
    return shape[:3], math.prod(shape[3:])


def _affine(image: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    """The affine, checked against ``pixdim``, the header's other record of the spacing; and notes for the user."""
    affine = np.array(image.affine)
    stated = np.abs(image.header["pixdim"][1:4]).astype(float)
    lengths = nibabel.affines.voxel_sizes(affine)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        return affine, ()  # to_suite refuses it
    conflict = f"its sform gives voxels of {describe_spacing(lengths)}, but its pixdim {describe_spacing(stated)}"
    if _is_directions_only(lengths, stated):
        affine[:3, :3] *= stated
        return affine, (f"{conflict}; the sform was taken for directions only",)
    # For tilted slices, pixdim holds either the table's step or the distance between the planes. 1 is its default.
    distances = 1 / np.linalg.norm(np.linalg.pinv(affine[:3, :3]), axis=1)
    agrees = np.isclose(stated, lengths, rtol=0.01) | np.isclose(stated, distances, rtol=0.01) | (stated == 1)
    if not agrees[: len(image.shape)].all():
        raise InputError(f"{conflict}. Correct the one that is wrong")
    return affine, ()


def _is_directions_only(lengths: np.ndarray, stated: np.ndarray) -> bool:
    return bool(np.allclose(lengths, 1, atol=1e-4) and not np.allclose(stated, 1, atol=0.01))


def _numbers_in_comment(header: Any, opening: bytes, count: int) -> np.ndarray | None:
    """The ``count`` numbers that :func:`_add_comment` stored, if they are there."""
    for extension in header.extensions:
        if extension.content.startswith(opening):
            values = np.array(extension.content[len(opening) :].rstrip(b"\0").split(), float)
            if len(values) == count:
                return values
    return None


def _times(header: Any, frames: int, unit_s: float | None) -> np.ndarray | None:
    times = _numbers_in_comment(header, TIMES_COMMENT, frames)
    if times is not None:
        return times
    # A step with no unit is whatever the writer left there, usually 1, so it is not taken for seconds.
    step = float(header["pixdim"][4]) * (unit_s or 0)
    return np.arange(frames) * as_written(step) if step > 0 else None


def write(scan: Scan, path: Path, compressed: bool, description: str) -> None:
    """Write float32 values on the axes, and in the space, of the scan's source."""
    pixels, affine = as_stored(scan)
    image = nibabel.Nifti1Image(pixels.T, affine)
    code = _space_code(scan)
    image.set_qform(_without_shear(scan, affine), code)
    image.set_sform(affine, code)
    image.header["descrip"] = description.encode("ascii", "replace")  # nibabel cuts it to the field's 80 bytes
    image.header.set_xyzt_units("mm", None if scan.times_s is None else "sec")
    if scan.times_s is not None and len(scan.times_s) > 1:
        _set_times(image, scan.times_s, scan.slice_delays_s)
    with _open(path, "wb", compressed) as file:
        image.to_stream(file)


def _space_code(scan: Scan) -> int:
    """What the affine's millimetres are relative to: as in a NIfTI source, or else the scanner."""
    if scan.origin is None or scan.origin.nifti_header is None:
        return SCANNER_SPACE
    source = scan.origin.nifti_header
    return int(source["sform_code"] or source["qform_code"] or SCANNER_SPACE)


def _set_times(image: Any, times_s: np.ndarray, slice_delays_s: np.ndarray | None) -> None:
    steps = np.diff(times_s)
    is_even = np.allclose(steps, steps[0])
    image.header["pixdim"][4] = steps[0] if is_even else 0
    if not is_even or times_s[0] != 0:
        _add_comment(image, TIMES_COMMENT, times_s)
    if slice_delays_s is not None:
        _add_comment(image, DELAYS_COMMENT, slice_delays_s)


def _without_shear(scan: Scan, affine: np.ndarray) -> np.ndarray:
    """For the qform, which cannot hold a tilt: the same slices, stacked along their normal."""
    if not (scan.origin and scan.origin.tilt_deg):
        return affine
    along = int(np.flatnonzero(scan.origin.stored_axes[:, 0] == 2)[0])
    normal = np.cross(*np.delete(affine[:3, :3], along, axis=1).T)
    straight = affine.copy()
    straight[:3, along] = normal * (affine[:3, along] @ normal) / (normal @ normal)
    return straight


def _add_comment(image: Any, opening: bytes, values: np.ndarray) -> None:
    text = opening + "".join(f" {value!r}" for value in values.ravel().tolist()).encode()
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", text))
