"""Projection, its adjoint and FDK, behind one interface for both back ends."""

import functools
import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from ctsim.geometry import ConeBeam, Shape, is_shape
from ctsim.operators.backends import is_tensor, resolve_device
from ctsim.operators.filters import Kernel, margins, ramp_filter
from ctsim.operators.linear import LinearOperator, empty_like
from ctsim.operators.truncation import Extension, some_views, truncated_share
from ctsim.scan import Spacing, check_spacing
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.memory import check_memory
from ctsim.tomosipo import as_cone_beam, as_grid

VOLUME = "mu"
SINOGRAM = "the sinogram (rows, views, columns)"


def backend(device: str | None) -> ModuleType:
    """The module that projects and reconstructs on a device."""
    if resolve_device(device) == "cuda":
        return importlib.import_module("ctsim.operators.gpu")
    return importlib.import_module("ctsim.operators.cpu")


def checked_grid(shape: Sequence[int] | Any, spacing_mm: Sequence[float] | None) -> tuple[Shape, Spacing]:
    """A grid as the user gave it: a shape and a spacing, or a tomosipo volume."""
    shape, spacing = as_grid(shape) or (tuple(shape), check_spacing(() if spacing_mm is None else spacing_mm))
    if not is_shape(shape):
        raise InputError(f"shape must be three positive whole numbers (z, y, x), not {shape}")
    nz, ny, nx = map(int, shape)
    check_memory(nz * ny * nx, f"a volume of {nz} x {ny} x {nx} voxels")
    return (nz, ny, nx), spacing


def operator(
    geometry: ConeBeam | Any,
    shape: Sequence[int] | Any,
    spacing_mm: Sequence[float] | None = None,
    *,
    planar: bool = False,
    device: str | None = None,
) -> LinearOperator:
    """The projector as a linear operator: ``A(x)`` is :func:`project`, and ``A.T(y)`` its adjoint.

    On the CPU the adjoint is the exact transpose. On a GPU it is ASTRA's backprojector, which is only close to that.

    Args:
        geometry: The beam, or a tomosipo cone.
        shape: The ``(z, y, x)`` size of a grid centred on the axis, or a tomosipo volume, which also gives the spacing.
        spacing_mm: The ``(z, y, x)`` voxel size.
        planar: Take the first axis for unrelated images, each scanned in the central plane and given one row.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.

    Returns:
        The operator. It takes arrays, or tensors with their gradients, and any axes before the last three are a batch.

    Raises:
        InputError: If the grid reaches the source's orbit, or the work would need too much memory.

    >>> beam = ConeBeam(source_origin_mm=500, source_detector_mm=1000, views=30,
    ...                 detector_shape=(4, 40), detector_pixel_mm=(2, 2))
    >>> A = operator(beam, (2, 20, 20), (1, 1, 1), device="cpu")
    >>> x, y = np.ones(A.input_shape), np.ones(A.output_shape)
    >>> bool(np.isclose(np.vdot(A(x), y), np.vdot(x, A.T(y))))
    True
    """
    beam = as_cone_beam(geometry)
    grid, spacing = checked_grid(shape, spacing_mm)
    beam.check_fits(grid, spacing)
    rows, views, columns = _sinogram_shape(beam, grid, planar)
    check_memory(rows * views * columns, f"a sinogram of {rows} rows, {views} views and {columns} columns")
    work = backend(device)
    return LinearOperator(
        input_shape=grid,
        output_shape=(rows, views, columns),
        device=resolve_device(device),
        forward=lambda mu: work.project(mu, spacing, beam, planar),
        backward=lambda values: work.project_transposed(values, beam, _grid_of(values, grid, planar), spacing, planar),
        names=(VOLUME, SINOGRAM),
        is_stackable=planar,
    )


def _sinogram_shape(geometry: ConeBeam, grid: Shape, planar: bool) -> Shape:
    rows, views, columns = geometry.sinogram_shape
    return grid[0] if planar else rows, views, columns


def _grid_of(sinogram: Any, grid: Shape, planar: bool) -> Shape:
    """A planar sinogram may hold the rows of a whole batch."""
    return (len(sinogram), grid[1], grid[2]) if planar else grid


def project(
    mu: Any,
    spacing_mm: Sequence[float] | Any,
    geometry: ConeBeam | Any,
    *,
    planar: bool = False,
    device: str | None = None,
) -> Any:
    """Integrate attenuation along each ray, through a volume centred on the axis.

    Joseph, "An improved algorithm for reprojecting rays through pixel images", IEEE Transactions on Medical
    Imaging, 1982.

    Args:
        mu: Attenuation in 1/mm, ``(z, y, x)``, or a batch of such.
        spacing_mm: The ``(z, y, x)`` voxel size, or a tomosipo volume.
        geometry: The beam, or a tomosipo cone.
        planar: Take the first axis for unrelated images, each scanned in the central plane and given one row.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.

    Returns:
        Float32 line integrals ``(rows, views, columns)``. A tensor gives a tensor, through which gradients flow.

    Raises:
        InputError: If ``mu`` is not finite, reaches the source's orbit, or would need too much memory.

    >>> beam = ConeBeam(source_origin_mm=500, source_detector_mm=1000, views=4,
    ...                 detector_shape=(1, 1), detector_pixel_mm=(1, 1))
    >>> project(np.full((9, 10, 20), 0.5), (1, 1, 1), beam).round(2).ravel().tolist()
    [5.0, 10.0, 5.0, 10.0]
    """
    shape = tuple(np.shape(mu))
    if len(shape) < 3 or 0 in shape:
        raise InputError(f"mu must be shaped (z, y, x), not {shape}")
    grid, spacing = as_grid(spacing_mm) or (shape[-3:], spacing_mm)
    return operator(geometry, grid, spacing, planar=planar, device=device)(mu)


def fdk(
    sinogram: Any,
    geometry: ConeBeam | Any,
    shape: Sequence[int] | Any,
    spacing_mm: Sequence[float] | None = None,
    kernel: str | Kernel = "ramp",
    *,
    cutoff_per_mm: float | None = None,
    centre_mm: tuple[float, float] = (0.0, 0.0),
    planar: bool = False,
    extend: bool | None = None,
    device: str | None = None,
) -> Any:
    """Reconstruct a volume by filtered backprojection.

    Feldkamp, Davis and Kress, "Practical cone-beam algorithm", Journal of the Optical Society of America A, 1984.
    Short scans, offset detectors and uneven angles are weighted so that each line counts once.

    Args:
        sinogram: Line integrals ``(rows, views, columns)``, or a batch of such.
        geometry: The beam, or a tomosipo cone.
        shape: The grid's ``(z, y, x)`` size in voxels, or a tomosipo volume, which also gives the spacing.
        spacing_mm: The ``(z, y, x)`` voxel size.
        kernel: ``"ramp"``, ``"shepp-logan"``, ``"cosine"``, ``"hann"``, or a :class:`Kernel`.
        cutoff_per_mm: Where a kernel given by name ends; by default at the detector's Nyquist frequency.
        centre_mm: The ``(y, x)`` offset of the grid's centre from the axis.
        planar: Take each row for the central plane of a separate image.
        extend: Whether to continue rows past the detector's ends, for an object that is wider than the beam. That is
            not linear, and takes one array. By default they are not extended, and such an array gets a warning.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.

    Returns:
        Float32 attenuation in 1/mm, ``(z, y, x)``. A tensor gives a tensor, through which gradients flow.

    Raises:
        InputError: If the sinogram does not fit the beam, the arc is too short, or the grid reaches the orbit.

    >>> beam = ConeBeam(source_origin_mm=500, source_detector_mm=1000, views=90,
    ...                 detector_shape=(1, 64), detector_pixel_mm=(2, 2))
    >>> sinogram = project(np.full((1, 32, 32), 0.02), (1, 1, 1), beam)
    >>> round(float(fdk(sinogram, beam, (1, 8, 8), (1, 1, 1), "hann").mean()), 3)
    0.02
    """
    beam = as_cone_beam(geometry)
    grid, spacing = checked_grid(shape, spacing_mm)
    if isinstance(kernel, str):
        kernel = Kernel(kernel, cutoff_per_mm)
    is_one_array = not is_tensor(sinogram) and np.shape(sinogram) == _sinogram_shape(beam, grid, planar)
    if extend and not is_one_array:
        raise InputError(f"rows can be extended only in one NumPy array shaped {_sinogram_shape(beam, grid, planar)}")
    if is_one_array and extend is not False:
        sinogram = np.asarray(sinogram)
        sample = sinogram[:, some_views(beam.views)]
        if extend:
            extension = Extension(sample, beam)
            sinogram = extension(sinogram)
            beam = extension.geometry
        elif truncated_share(sample, beam):
            _warn_of_truncation(beam)
    return fdk_operator(beam, grid, spacing, kernel, centre_mm=centre_mm, planar=planar, device=device)(sinogram)


@functools.lru_cache(maxsize=16)  # once for each beam
def _warn_of_truncation(geometry: ConeBeam) -> None:
    log.warning(
        "warning: the projections are truncated: the object is wider than the detector, so FDK's values are too high, "
        "most of all at the rim. extend=True continues the rows"
    )


def fdk_operator(
    geometry: ConeBeam,
    grid: Shape,
    spacing_mm: Spacing,
    kernel: Kernel,
    *,
    centre_mm: tuple[float, float] = (0.0, 0.0),
    planar: bool = False,
    device: str | None = None,
    views: slice = slice(None),
) -> LinearOperator:
    """FDK as a linear operator. With ``views`` it takes those alone, and gives their part of the sum."""
    # A grid that is off the axis reaches as far as a larger, centred one.
    offset_y, offset_x = centre_mm
    centred_ny = grid[1] + 2 * abs(offset_y) / spacing_mm[1]
    centred_nx = grid[2] + 2 * abs(offset_x) / spacing_mm[2]
    geometry.check_fits((grid[0], centred_ny, centred_nx), spacing_mm)
    ramp = ramp_filter(geometry, kernel, planar).for_views(views)
    if views != slice(None):
        geometry = geometry.with_views(views)
    before, after = margins(geometry)
    centred = geometry.widened(before, after)
    measured = slice(before, before + geometry.detector_shape[1])
    work = backend(device)

    def reconstruct(sinogram: Any) -> Any:
        if before or after:
            wide = empty_like(sinogram, (len(sinogram), *centred.sinogram_shape[1:]))
            wide[:] = 0
            wide[..., measured] = sinogram
            sinogram = wide
        shape = _grid_of(sinogram, grid, planar)
        return work.reconstruct(sinogram, ramp, centred, shape, spacing_mm, centre_mm, planar)

    def reconstruct_transposed(volume: Any) -> Any:
        return work.reconstruct_transposed(volume, ramp, centred, spacing_mm, centre_mm, planar)[..., measured]

    return LinearOperator(
        input_shape=_sinogram_shape(geometry, grid, planar),
        output_shape=grid,
        device=resolve_device(device),
        forward=reconstruct,
        backward=reconstruct_transposed,
        names=(SINOGRAM, VOLUME),
        is_stackable=planar,
    )
