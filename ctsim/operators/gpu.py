"""The GPU back end: ASTRA's projector and backprojector, with FDK's filter applied by torch.

ASTRA's own FDK takes only cubic voxels and its own kernels, and drops the views of a short scan beyond 180° plus the
fan. Its plain backprojector has the same distance weight, so it serves any grid and the CPU's filter.

That weight is a cone's, whose rays spread in height too. So the transposes of planar scans are left to the CPU.
"""

from typing import Any

import astra
import numpy as np
import torch

from ctsim.geometry import ConeBeam, Shape
from ctsim.operators import cpu
from ctsim.operators.backends import to_host, torch_device
from ctsim.operators.filters import RampFilter
from ctsim.scan import Spacing
from ctsim.support.threads import chunks

FILTER_VALUES = 1 << 26  # detector values filtered at a time


def project(
    mu: Any, spacing_mm: Spacing, geometry: ConeBeam, planar: bool, centre_mm: tuple[float, float] = (0, 0)
) -> torch.Tensor:
    """See :func:`ctsim.project`."""
    volume = to_device(mu)
    rows = len(mu) if planar else geometry.detector_shape[0]
    sinogram = volume.new_empty((rows, *geometry.sinogram_shape[1:]))
    _apply(astra.projector3d.direct_FP, volume, sinogram, geometry, mu.shape, spacing_mm, centre_mm, planar)
    return sinogram


def project_transposed(
    sinogram: Any, geometry: ConeBeam, shape: Shape, spacing_mm: Spacing, planar: bool
) -> torch.Tensor:
    """ASTRA's backprojection, which is close to the transpose of its projection."""
    if planar:
        return to_device(cpu.project_transposed(to_host(sinogram), geometry, shape, spacing_mm, planar))
    weighted = to_device(sinogram) * _obliquity(geometry)
    volume = weighted.new_empty(shape)
    _apply(astra.projector3d.direct_BP, weighted, volume, geometry, shape, spacing_mm, (0, 0), planar)
    return volume


def reconstruct(
    sinogram: Any,
    ramp: RampFilter,
    geometry: ConeBeam,
    shape: Shape,
    spacing_mm: Spacing,
    centre_mm: tuple[float, float],
    planar: bool,
) -> torch.Tensor:
    """See :func:`ctsim.fdk`."""
    ramp = _for_astra(ramp, geometry, spacing_mm)
    given = to_device(sinogram)
    # A copy is filtered in place, but the caller's own tensor must stay as it is.
    filtered = torch.empty_like(given) if given is sinogram else given
    for views in _batches_of_views(given):
        filtered[:, views] = _convolve(ramp.weigh(given, views), ramp)
    volume = filtered.new_empty(shape)
    _apply(astra.projector3d.direct_BP, filtered, volume, geometry, shape, spacing_mm, centre_mm, planar)
    return volume


def reconstruct_transposed(
    volume: Any, ramp: RampFilter, geometry: ConeBeam, spacing_mm: Spacing, centre_mm: tuple[float, float], planar: bool
) -> torch.Tensor:
    """Close to the transpose of :func:`reconstruct`: ASTRA's projection stands for that of its backprojection."""
    if planar:
        return to_device(cpu.reconstruct_transposed(to_host(volume), ramp, geometry, spacing_mm, centre_mm, planar))
    ramp = _for_astra(ramp, geometry, spacing_mm)
    sinogram = project(volume, spacing_mm, geometry, planar, centre_mm)
    sinogram /= _obliquity(geometry)
    for views in _batches_of_views(sinogram):
        sinogram[:, views] = _convolve(sinogram[:, views], ramp)
        sinogram[:, views] = ramp.weigh(sinogram, views)
    return sinogram


def _obliquity(geometry: ConeBeam) -> torch.Tensor:
    """How much longer each ray is than the central one. ASTRA's backprojector leaves that factor out."""
    return to_device((geometry.ray_lengths_mm() / geometry.source_detector_mm).astype(np.float32))


def _for_astra(ramp: RampFilter, geometry: ConeBeam, spacing_mm: Spacing) -> RampFilter:
    """ASTRA weights a sample by (voxel volume / pixel area)·(SDD/L)², where FDK wants (SOD/L)²."""
    scale = np.prod(geometry.detector_pixel_mm) / np.prod(spacing_mm) / geometry.magnification**2
    redundancy = None if ramp.redundancy is None else to_device(ramp.redundancy)
    return RampFilter(to_device(ramp.cosine), redundancy, to_device(ramp.response) * float(scale), ramp.length)


def _batches_of_views(sinogram: torch.Tensor) -> list[slice]:
    rows, views, columns = sinogram.shape
    return chunks(views, max(1, FILTER_VALUES // (rows * columns)))


def _convolve(values: torch.Tensor, ramp: RampFilter) -> torch.Tensor:
    spectrum = torch.fft.rfft(values, ramp.length) * ramp.response
    return torch.fft.irfft(spectrum, ramp.length)[..., : values.shape[-1]]


def to_device(array: Any) -> torch.Tensor:
    """A copy of an array on the device, or the tensor itself."""
    return array if isinstance(array, torch.Tensor) else torch.tensor(array, device=torch_device("cuda"))


def _apply(
    operation: Any,
    source: torch.Tensor,
    target: torch.Tensor,
    geometry: ConeBeam,
    shape: tuple[int, ...],
    spacing_mm: Spacing,
    centre_mm: tuple[float, float],
    planar: bool,
) -> None:
    """Run ASTRA's projection or backprojection from ``source`` into ``target``."""
    if planar:
        geometry = geometry.central_row()
        shape = (1, *shape[1:])
    projector = astra.create_projector("cuda3d", _astra_cone(geometry), _astra_grid(shape, spacing_mm, centre_mm))
    # ASTRA's direct calls never raise, so a failure shows only as output that was not written.
    target.fill_(torch.nan)
    if source.is_cuda:
        torch.cuda.synchronize()
    try:
        if planar:
            for image_in, image_out in zip(source.split(1), target.split(1), strict=True):
                operation(projector, image_in, out=image_out)
        else:
            operation(projector, source, out=target)
    finally:
        astra.projector3d.delete(projector)
    if not torch.isfinite(target).all():
        raise MemoryError("ASTRA wrote no result; the GPU may be out of memory")


def _astra_grid(shape: tuple[int, ...], spacing_mm: Spacing, centre_mm: tuple[float, float]) -> Any:
    nz, ny, nx = shape
    dz, dy, dx = spacing_mm
    centre_y, centre_x = centre_mm
    x_faces = (centre_x - nx * dx / 2, centre_x + nx * dx / 2)
    y_faces = (centre_y - ny * dy / 2, centre_y + ny * dy / 2)
    z_faces = (-nz * dz / 2, nz * dz / 2)
    return astra.create_vol_geom(ny, nx, nz, *x_faces, *y_faces, *z_faces)


def _astra_cone(geometry: ConeBeam) -> Any:
    rows, columns = geometry.detector_shape
    row_mm, column_mm = geometry.detector_pixel_mm
    origin_detector_mm = geometry.source_detector_mm - geometry.source_origin_mm
    cone = astra.create_proj_geom(
        "cone", column_mm, row_mm, rows, columns, geometry.angles_rad, geometry.source_origin_mm, origin_detector_mm
    )
    row_offset_mm, column_offset_mm = geometry.detector_offset_mm
    if not (row_offset_mm or column_offset_mm):
        return cone
    return astra.geom_postalignment(cone, (column_offset_mm / column_mm, row_offset_mm / row_mm))
