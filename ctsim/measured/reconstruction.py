"""Reconstructing a file of projections."""

import json
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ctsim.geometry import ConeBeam, Shape, centres
from ctsim.io.formats import has_suffix
from ctsim.iterative.pwls import Settings, pwls, solve_rotation
from ctsim.iterative.weights import estimated_weights
from ctsim.measured.centre import MAX_MISMATCH, OppositeRays, central_rows, reversed_turn
from ctsim.measured.geometry_file import GeometryFile
from ctsim.measured.readings import Readings
from ctsim.measured.stacks import open_projections
from ctsim.operators.filters import Kernel
from ctsim.operators.interface import checked_grid, fdk_operator
from ctsim.operators.redundancy import line_weights, orbit_of
from ctsim.operators.truncation import Extension, truncated_share
from ctsim.projections import Projections
from ctsim.scan import Spacing
from ctsim.support.cli import log
from ctsim.support.errors import InputError, errors_naming, refusals_naming
from ctsim.support.memory import check_memory
from ctsim.support.progress import progress_bar

NOTABLE_OFFSET_COLUMNS = 0.75
CLEARLY_BETTER = 0.6  # of a mismatch
MIN_NOTABLE_MISMATCH = 1e-6


@dataclass(frozen=True, kw_only=True)
class Request:
    """How to reconstruct."""

    iterative: Settings | None  # None for FDK
    kernel: str | None  # None for the usual one: the ramp, or a simulated scanner's own
    cutoff_per_mm: float | None
    device: str


@dataclass(frozen=True, eq=False)
class Volume:
    """Attenuation in 1/mm, ``(z, y, x)`` or ``(t, z, y, x)``."""

    mu: np.ndarray
    spacing_mm: Spacing
    field_radius_mm: float
    water_per_mm: float | None
    times_s: np.ndarray | None = None


def reconstruct_measured(
    path: Path,
    geometry: GeometryFile,
    request: Request,
    *,
    flat: Path | float | None,
    dark: Path | float | None,
    find_centre: bool,
) -> Volume:
    """Reconstruct a real scan. FDK holds only a few views at a time."""
    stack = open_projections(path, geometry)
    readings = Readings(stack, flat, dark, trusted=geometry.line_integrals)
    with refusals_naming(path):
        beam = geometry.beam(stack.shape)
        line_weights(beam)  # which refuses too short an arc, before the views are read
        central = np.empty(stack.shape[1:], np.float32)
        if find_centre:
            for views in progress_bar(readings.batches(), what="finding the axis"):
                central[views] = readings.views(views)[central_rows(beam)].mean(axis=0)
            beam = _centred(central, beam)
        grid, spacing = checked_grid(*geometry.grid(beam))
        beam.check_fits(grid, spacing)
        if request.iterative:
            mu = _by_pwls(readings, beam, grid, spacing, request, central)
        else:
            mu = _by_fdk(readings, beam, grid, spacing, request, central)
    _warn_of_another_geometry(path, central, beam)
    _treat_unmeasured(mu, spacing, beam, is_wanted=bool(geometry.shape and geometry.spacing_mm))
    return Volume(mu, spacing, beam.field_radius_mm, geometry.water_per_mm)


def _by_fdk(
    readings: Readings, beam: ConeBeam, grid: Shape, spacing_mm: Spacing, request: Request, central: np.ndarray
) -> np.ndarray:
    """Also fills ``central`` with the sinogram of the source's plane."""
    extension = None
    if share := truncated_share(readings.sample, beam):
        log.warning(
            f"note: the projections are truncated: the object is wider than the detector in {share:.0%} of the views. "
            "Rows were extended, so values near the field's rim are a guess"
        )
        extension = Extension(readings.sample, beam)
    kernel = Kernel(request.kernel or "ramp", request.cutoff_per_mm)
    planar = beam.is_fan and grid[0] == 1
    wide_beam = extension.geometry if extension else beam
    mu = np.zeros(grid, np.float32)
    with progress_bar(what="reconstructing", total=beam.views, unit="view") as bar:
        for views in readings.batches():
            sinogram = readings.views(views)
            central[views] = sinogram[central_rows(beam)].mean(axis=0)
            part = fdk_operator(wide_beam, grid, spacing_mm, kernel, planar=planar, device=request.device, views=views)
            mu += part(extension(sinogram) if extension else sinogram)
            bar.update(views.stop - views.start)
    return mu


def _by_pwls(
    readings: Readings, beam: ConeBeam, grid: Shape, spacing_mm: Spacing, request: Request, central: np.ndarray
) -> np.ndarray:
    """Also fills ``central`` with the sinogram of the source's plane."""
    assert request.iterative
    check_memory(3 * np.prod(beam.sinogram_shape, dtype=float), "pwls, which holds every view,")
    sinogram = np.empty(beam.sinogram_shape, np.float32)
    for views in progress_bar(readings.batches(), what="reading"):
        sinogram[:, views] = readings.views(views)
    central[:] = sinogram[central_rows(beam)].mean(axis=0)
    weights = estimated_weights(sinogram, readings.relative_beam)
    options = vars(request.iterative)
    return pwls(sinogram, beam, grid, spacing_mm, weights=weights, **options, device=request.device, progress=True)


def _treat_unmeasured(mu: np.ndarray, spacing_mm: Spacing, beam: ConeBeam, is_wanted: bool) -> None:
    """Outside the field, FDK gives values that mean nothing. They become air, unless the user laid out that grid."""
    radii_mm = np.hypot(centres(mu.shape[1], spacing_mm[1])[:, None], centres(mu.shape[2], spacing_mm[2]))
    is_outside = radii_mm > beam.field_radius_mm
    if not is_wanted:
        mu[:, is_outside] = 0
    elif is_outside.any():
        log.warning(
            f"note: {is_outside.mean():.0%} of the grid lies outside the field, which is "
            f"{2 * beam.field_radius_mm:.4g} mm wide. Values there are not measurements"
        )


def _centred(central: np.ndarray, beam: ConeBeam) -> ConeBeam:
    fit = OppositeRays(central, beam).best()
    if fit.mismatch > MAX_MISMATCH:
        raise InputError(
            "the axis cannot be found: at no offset do opposite rays agree. Check the angles, or state "
            "detector_offset_mm"
        )
    offset_mm = (beam.detector_offset_mm[0], fit.offset_mm)
    centred = replace(beam, detector_offset_mm=offset_mm)
    log.info(
        f"the axis falls on column {centred.axis_column:.2f}, counted from 0, which is detector_offset_mm = "
        f"[{offset_mm[0]:g}, {offset_mm[1]:.4f}]"
    )
    return centred


def _warn_of_another_geometry(path: Path, central: np.ndarray, beam: ConeBeam) -> None:
    """A wrong centre or sense of rotation gives a blurred image that can look right."""
    if not orbit_of(beam).is_whole:
        return
    rays = OppositeRays(central, beam)
    stated_mm = beam.detector_offset_mm[1]
    stated = rays.mismatch(stated_mm)
    if stated < MIN_NOTABLE_MISMATCH:
        return
    best = rays.best()
    if OppositeRays(central, reversed_turn(beam)).mismatch(best.offset_mm) < CLEARLY_BETTER * best.mismatch:
        log.warning(f"warning: {path}: the views agree better if the scan turned the other way. Negate its angles")
    columns_off = abs(best.offset_mm - stated_mm) / beam.detector_pixel_mm[1]
    if columns_off > NOTABLE_OFFSET_COLUMNS and best.mismatch < min(CLEARLY_BETTER * stated, MAX_MISMATCH):
        log.warning(
            f"warning: {path}: the axis seems to lie {columns_off:.1f} columns from where the geometry puts it, which "
            "blurs the image. Use --find-centre"
        )


def is_simulated(path: Path) -> bool:
    """Whether ``python -m ctsim simulate --sinogram`` wrote this file."""
    if not (has_suffix(path, (".npz",)) and zipfile.is_zipfile(path)):
        return False
    with errors_naming(path), zipfile.ZipFile(path) as archive:
        return "description_0.npy" in archive.namelist()


def reconstruct_simulated(path: Path, request: Request) -> Volume:
    """Reconstruct each rotation of such a file, and put them together."""
    with errors_naming(path), np.load(path) as arrays:
        count = sum(name.startswith("description_") for name in arrays)
        if count > 1 and "place_0" not in arrays:
            log.warning(f"note: {path}: does not say where its rotations lie, so they are stacked along z")
        parts = []
        places: list[Sequence[int]] = []
        spacings = set()
        for number in progress_bar(range(count), what="reconstructing", unit="rotation"):
            scan = Projections.restore(
                json.loads(str(arrays[f"description_{number}"])),
                sinogram=arrays[f"sinogram_{number}"],
                incident_counts=arrays[f"incident_counts_{number}"],
                device=request.device,
            )
            parts.append(_rotation_hu(scan, request))
            first = places[-1][3] if places else 0
            places.append(arrays.get(f"place_{number}", (0, 1, first, first + scan.shape[0])))
            spacings.add(tuple(np.round(scan.spacing_mm, 3)))
        if len(spacings) > 1:
            raise InputError("its rotations have different slice spacings, so they make no one volume")
        _, frames, _, slices = np.max(places, axis=0)
        hu = np.empty((frames, slices, *scan.shape[1:]), np.float32)
        for part, (first_frame, end_frame, first_slice, end_slice) in zip(parts, places, strict=True):
            target = hu[first_frame:end_frame, first_slice:end_slice]
            target[:] = part.reshape(target.shape)
        water_per_mm = scan.scanner.water_per_mm
        mu = (hu[0] if frames == 1 else hu) * np.float32(water_per_mm / 1000) + np.float32(water_per_mm)
        return Volume(mu, scan.spacing_mm, scan.geometry.field_radius_mm, water_per_mm, arrays.get("times_s"))


def _rotation_hu(scan: Projections, request: Request) -> np.ndarray:
    if request.iterative:
        return solve_rotation(scan, request.iterative)
    if request.kernel or request.cutoff_per_mm:
        scanner = replace(
            scan.scanner, kernel=request.kernel or scan.scanner.kernel, cutoff_per_mm=request.cutoff_per_mm
        )
        scan = replace(scan, scanner=scanner)
    return scan.reconstruct()
