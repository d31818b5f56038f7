"""Penalised weighted least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ctsim.geometry import ConeBeam, Shape
from ctsim.iterative.penalty import Penalty
from ctsim.iterative.solver import Subset, make_subsets, minimise
from ctsim.iterative.weights import estimated_weights, weights_from_counts
from ctsim.operators.backends import to_host
from ctsim.operators.filters import Kernel
from ctsim.operators.interface import checked_grid
from ctsim.operators.truncation import Extension, some_views, truncated_share
from ctsim.operators.whole import fdk_of_whole, middle, rows_crossing, whole_grid
from ctsim.projections import Projections
from ctsim.scan import Spacing, check_finite
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.memory import check_memory
from ctsim.support.progress import progress_bar
from ctsim.tomosipo import as_cone_beam

VIEWS_PER_SUBSET = 24  # at least
MAX_SUBSETS = 15
USUAL_WEIGHT = 20.0  # of the penalty, over the data's curvature at a typical voxel
USUAL_EDGE = 0.02  # in units of the noise that a voxel would have if all others were known
START_CUTOFF = 1.0  # of the first image's Hann kernel, in cycles per pixel
GUESSED_WEIGHT = 0.01  # of a ray beyond the detector's end, over that of the last real one
HELD_VOLUMES = 10
HELD_SINOGRAMS = 5


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What :func:`pwls` may be told. See there."""

    strength: float = 1.0
    edge: float = 1.0
    passes: int = 8
    subsets: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive, not {value}")
            if name in ("passes", "subsets") and not isinstance(value, int | np.integer | None):
                raise InputError(f"{name} must be a whole number, not {value}")


def pwls(
    sinogram: np.ndarray,
    geometry: ConeBeam | Any,
    shape: Sequence[int] | Any,
    spacing_mm: Sequence[float] | None = None,
    *,
    weights: np.ndarray | None = None,
    strength: float = Settings.strength,
    edge: float = Settings.edge,
    passes: int = Settings.passes,
    subsets: int | None = None,
    planar: bool = False,
    device: str | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Reconstruct a volume by penalised weighted least squares, with a penalty that spares edges.

    It seeks the attenuation μ ≥ 0 at which ½ Σ w·(Aμ - y)² + β Σ ψ(μᵢ - μⱼ) is least, where ψ is Huber's function of
    the differences between neighbours. Rays also cross what lies outside the grid, so that is reconstructed too and
    cut away. Truncated rows are extended, with little weight.

    Args:
        sinogram: Line integrals ``(rows, views, columns)``.
        geometry: The beam, or a tomosipo cone.
        shape: The grid's ``(z, y, x)`` size in voxels, or a tomosipo volume, which also gives the spacing.
        spacing_mm: The ``(z, y, x)`` voxel size.
        weights: The inverse of each line integral's variance. By default they follow the transmission, at the level
            of noise that the sinogram shows.
        strength: A factor on β, which otherwise follows the noise. More is smoother.
        edge: A factor on the difference from which ψ is linear, which also follows the noise. Less is patchier.
        passes: How often to go through the views, starting from FDK's image.
        subsets: Into how many sets the views are dealt; by default up to 15. One is slowest, but converges.
        planar: Take each row for the central plane of a separate image.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.
        progress: Show a progress bar.

    Returns:
        Float32 attenuation in 1/mm, ``(z, y, x)``.

    Raises:
        InputError: If the sinogram or weights do not fit the beam, FDK refuses the scan, or memory is too small.

    >>> from ctsim import project
    >>> beam = ConeBeam(source_origin_mm=500, source_detector_mm=1000, views=90,
    ...                 detector_shape=(1, 64), detector_pixel_mm=(2, 2))
    >>> sinogram = project(np.full((1, 32, 32), 0.02), (1, 1, 1), beam)
    >>> round(float(pwls(sinogram, beam, (1, 8, 8), (1, 1, 1)).mean()), 3)
    0.02
    """
    settings = Settings(strength=strength, edge=edge, passes=passes, subsets=subsets)
    beam = as_cone_beam(geometry)
    grid, spacing = checked_grid(shape, spacing_mm)
    expected = (grid[0] if planar else beam.detector_shape[0], *beam.sinogram_shape[1:])
    sinogram = _checked(sinogram, "the sinogram", expected)
    weights = estimated_weights(sinogram) if weights is None else _checked(weights, "the weights", expected)
    if weights.min() < 0 or not weights.any():
        raise InputError("the weights must not be negative, nor all zero")
    planar = planar or (beam.is_fan and grid[0] == 1)
    if not planar:
        rows = rows_crossing(beam, grid, spacing)
        sinogram, weights, beam = sinogram[rows], weights[rows], beam.with_rows(rows)
    sample = sinogram[:, some_views(beam.views)]
    if truncated_share(sample, beam):
        log.warning("note: the projections are truncated, so their rows were extended; values near the rim are a guess")
        extension = Extension(sample, beam)
        sinogram, weights, beam = extension(sinogram), _extended(weights, extension), extension.geometry
    whole = whole_grid(sinogram, beam, grid, spacing, planar, device)
    mu = solve(sinogram, weights, beam, whole, spacing, settings, planar=planar, device=device, progress=progress)
    return np.ascontiguousarray(middle(mu, grid))


def solve_rotation(scan: Projections, settings: Settings) -> np.ndarray:
    """HU on the grid of a simulated rotation, whose counts are known."""
    weights = weights_from_counts(scan.sinogram, scan.incident_counts, scan.electronic_variance)
    grid = scan.whole_shape
    mu = solve(
        scan.sinogram, weights, scan.geometry, grid, scan.spacing_mm, settings, planar=scan.planar, device=scan.device
    )
    return scan.crop(mu)


def solve(
    sinogram: np.ndarray,
    weights: np.ndarray,
    geometry: ConeBeam,
    grid: Shape,
    spacing_mm: Spacing,
    settings: Settings,
    *,
    planar: bool,
    device: str | None,
    progress: bool = False,
) -> np.ndarray:
    """:func:`pwls` on a grid that holds the whole object."""
    what = f"pwls of {' x '.join(map(str, grid))} voxels, which is all that the rays cross,"
    check_memory(HELD_VOLUMES * math.prod(grid) + HELD_SINOGRAMS * sinogram.size, what)
    kernel = Kernel("hann", START_CUTOFF / min(spacing_mm[1:]))
    start = fdk_of_whole(sinogram, geometry, grid, spacing_mm, kernel, planar, device)
    count = min(settings.subsets or _usual_subsets(geometry.views), geometry.views)
    subsets = make_subsets(sinogram, weights, geometry, grid, spacing_mm, count, planar, device)
    penalty = scaled_penalty(subsets, start, spacing_mm, settings, planar)
    with progress_bar(what="reconstructing", total=settings.passes * count, show=progress) as bar:
        return minimise(subsets, penalty, start, settings.passes, bar.update)


def scaled_penalty(
    subsets: list[Subset], mu: np.ndarray, spacing_mm: Spacing, settings: Settings, planar: bool
) -> Penalty:
    """A penalty in proportion to what the data says of a typical voxel, so one strength suits any size and dose."""
    first = subsets[0]
    pixel_mm = math.sqrt(spacing_mm[1] * spacing_mm[2])
    information = len(subsets) * pixel_mm * first.project.T(first.weights)  # about the diagonal of AᵀWA
    seen = information > 0
    if not seen.any():
        raise InputError("no ray crosses the grid")
    masses = np.maximum(mu[seen], 1e-12)
    typical = math.exp(np.average(np.log(information[seen]), weights=masses))
    return Penalty(
        weight=USUAL_WEIGHT * settings.strength * typical,
        edge_per_mm=USUAL_EDGE * settings.edge / math.sqrt(typical),
        spacing_mm=spacing_mm,
        planar=planar,
    )


def _usual_subsets(views: int) -> int:
    return max(1, min(views // VIEWS_PER_SUBSET, MAX_SUBSETS))


def _checked(values: Any, what: str, shape: tuple[int, ...]) -> np.ndarray:
    values = np.asarray(to_host(values), np.float32)
    if values.shape != shape:
        raise InputError(f"{what} should be shaped {shape} as (rows, views, columns), not {values.shape}")
    check_finite(values, what)
    return values


def _extended(weights: np.ndarray, extension: Extension) -> np.ndarray:
    before = extension.measured.start
    after = extension.geometry.detector_shape[1] - extension.measured.stop
    wide = np.pad(weights, ((0, 0), (0, 0), (before, after)), "edge") * np.float32(GUESSED_WEIGHT)
    wide[..., extension.measured] = weights
    return wide
