"""One rotation's data, with all that is needed to add noise to it and to reconstruct it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from ctsim.geometry import ConeBeam, Shape, corner_radius_mm
from ctsim.noise import detector
from ctsim.operators.backends import on_gpu, resolve_device, to_host
from ctsim.operators.interface import backend, fdk, operator, project
from ctsim.operators.linear import LinearOperator
from ctsim.operators.whole import fdk_of_whole
from ctsim.scan import Spacing
from ctsim.scanner import Scanner, water_diameter_mm
from ctsim.support.errors import InputError
from ctsim.support.seeds import derive_key


@dataclass(frozen=True, eq=False, kw_only=True)
class Projections:
    """The line integrals of one rotation, and the scanner and grid that they belong to.

    Attributes:
        sinogram: Line integrals ``(rows, views, columns)``.
        geometry: The beam.
        incident_counts: Photons per ray in air. It broadcasts against the sinogram.
        electronic_variance: What the detector adds to each reading, in counts².
        planar: Whether each row is the central plane of a separate image.
        scanner: Gives the kernel, and the attenuation of water.
        shape: The ``(z, y, x)`` size of the reconstruction.
        spacing_mm: Its voxel size.
        centre_mm: The ``(y, x)`` offset of its centre from the axis.
        uncropped: The ``(y, x)`` size of the grid that it was cut from, if it is a crop.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.

    >>> clean = acquire(np.zeros((1, 16, 16), np.float32), (3, 1, 1), Scanner(views=30))
    >>> clean.at_dose(0.25, "any seed").reconstruct().shape
    (1, 16, 16)
    """

    sinogram: np.ndarray = field(repr=False)
    geometry: ConeBeam
    incident_counts: np.ndarray = field(repr=False)
    electronic_variance: float
    planar: bool
    scanner: Scanner
    shape: Shape
    spacing_mm: Spacing
    centre_mm: tuple[float, float] = (0.0, 0.0)
    uncropped: tuple[int, int] | None = None
    device: str | None = None

    @property
    def counts(self) -> np.ndarray:
        """The detector's readings."""
        return self.incident_counts * np.exp(-self.sinogram)

    def starved_rays(self) -> int:
        """How many rays of a noisy measurement read the detector's floor of one count."""
        ceiling: Any = np.log(self.incident_counts / np.float32(detector.MIN_COUNTS * 1.001))
        if on_gpu(self.sinogram):
            ceiling = backend(self.device).to_device(ceiling)
        return int((self.sinogram >= ceiling).sum())

    def at_dose(self, dose: float, *names: Any, first_row: int = 0) -> "Projections":
        """Measure these noise-free projections at a share of their photons. ``names`` seed the noise."""
        incident = self.incident_counts * np.float32(dose)
        keys = [derive_key(*names, float(dose), first_row + row) for row in range(len(self.sinogram))]
        measure: Callable[..., Any] = detector.measure
        if on_gpu(self.sinogram):
            from ctsim.noise import gpu  # which imports torch

            measure = gpu.measure
        noisy = measure(self.sinogram, incident, self.electronic_variance, keys)
        return replace(self, sinogram=noisy, incident_counts=incident)

    def on_host(self) -> "Projections":
        """The same with a NumPy sinogram, if it was kept on the GPU."""
        return replace(self, sinogram=to_host(self.sinogram))

    def cropped(self, rows: slice, columns: slice) -> "Projections":
        """The same data, to be reconstructed on a part of the grid."""
        nz, ny, nx = self.shape
        ys = range(ny)[rows]
        xs = range(nx)[columns]
        centre_y = self.centre_mm[0] + (ys.start + ys.stop - ny) / 2 * self.spacing_mm[1]
        centre_x = self.centre_mm[1] + (xs.start + xs.stop - nx) / 2 * self.spacing_mm[2]
        return replace(
            self, shape=(nz, len(ys), len(xs)), centre_mm=(centre_y, centre_x), uncropped=self.uncropped or (ny, nx)
        )

    @property
    def whole_shape(self) -> Shape:
        """The grid that holds all that the rays cross: the whole field, and the slices beyond each end of a slab."""
        ny, nx = self.uncropped or self.shape[1:]
        slices = self.shape[0]
        if not self.planar:
            slices += 2 * _slices_crossed_beyond(slices, self.geometry, corner_radius_mm((ny, nx), self.spacing_mm))
        return slices, ny, nx

    def operator(self) -> LinearOperator:
        """The projector from attenuation on the whole grid to these line integrals. See :func:`ctsim.operator`."""
        return operator(self.geometry, self.whole_shape, self.spacing_mm, planar=self.planar, device=self.device)

    def whole(self) -> np.ndarray:
        """Attenuation in 1/mm on the whole grid, by FDK with the scanner's kernel."""
        kernel = self.scanner.reconstruction_kernel()
        return fdk_of_whole(
            self.sinogram, self.geometry, self.whole_shape, self.spacing_mm, kernel, self.planar, self.device
        )

    @property
    def region(self) -> tuple[slice, slice, slice]:
        """Where the images of :meth:`reconstruct` lie in the whole grid."""
        offsets = np.divide((0, *self.centre_mm), self.spacing_mm)
        starts = np.rint(np.subtract(self.whole_shape, self.shape) / 2 + offsets).astype(int).tolist()
        z, y, x = (slice(start, start + size) for start, size in zip(starts, self.shape, strict=True))
        return z, y, x

    def crop(self, mu: Any) -> Any:
        """From attenuation on the whole grid, an array or a tensor, to HU on the grid that is scored."""
        if tuple(mu.shape[-3:]) != self.whole_shape:
            raise InputError(f"crop takes the whole grid, {self.whole_shape}, not {tuple(mu.shape)}")
        return self.scanner.to_hu(mu[(..., *self.region)])

    def reconstruct(self, sinogram: np.ndarray | None = None) -> np.ndarray:
        """HU by FDK with the scanner's kernel, from these line integrals or from a processed copy of them."""
        mu = fdk(
            self.sinogram if sinogram is None else sinogram,
            self.geometry,
            self.shape,
            self.spacing_mm,
            self.scanner.reconstruction_kernel(),
            centre_mm=self.centre_mm,
            planar=self.planar,
            extend=False,
            device=self.device,
        )
        return to_host(self.scanner.to_hu(mu))

    def halves(self) -> tuple[np.ndarray, np.ndarray]:
        """Reconstructions from the even and from the odd views, whose noise is independent."""
        if self.geometry.views % 2:
            raise InputError(f"{self.geometry.views} views cannot be split into equal halves")
        even = self._every_other_view(first=0)
        odd = self._every_other_view(first=1)
        return even.reconstruct(), odd.reconstruct()

    def _every_other_view(self, first: int) -> "Projections":
        views = slice(first, None, 2)
        return replace(self, sinogram=self.sinogram[:, views], geometry=self.geometry.with_views(views))

    def describe(self) -> dict[str, Any]:
        """Everything but the two arrays, as JSON values."""
        return {
            "electronic_variance": self.electronic_variance,
            "planar": self.planar,
            "shape": self.shape,
            "spacing_mm": self.spacing_mm,
            "centre_mm": self.centre_mm,
            "uncropped": self.uncropped,
            "geometry": asdict(self.geometry),
            "scanner": asdict(self.scanner),
        }

    @classmethod
    def restore(cls, description: dict[str, Any], **arrays_and_device: Any) -> "Projections":
        """Rebuild projections that were stored, as by ``python -m ctsim simulate --sinogram``.

        Args:
            description: What :meth:`describe` gave, perhaps by way of JSON.
            **arrays_and_device: ``sinogram``, ``incident_counts`` and, optionally, ``device``.

        Returns:
            The projections, ready to be reconstructed.

        >>> first = acquire(np.zeros((1, 16, 16), np.float32), (3, 1, 1), Scanner(views=30))
        >>> Projections.restore(first.describe(), sinogram=first.sinogram, incident_counts=first.incident_counts).shape
        (1, 16, 16)
        """
        fields = _lists_as_tuples(description)
        fields["geometry"] = ConeBeam(**description["geometry"])
        fields["scanner"] = Scanner(**description["scanner"])
        fields.update(arrays_and_device)
        return cls(**fields)


def _lists_as_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def acquire(
    hu: np.ndarray,
    spacing_mm: Spacing,
    scanner: Scanner,
    slab: slice | None = None,
    *,
    grid: tuple[int, int] | None = None,
    device: str | None = None,
    resident: bool = False,
) -> Projections:
    """Take the noise-free, full-dose projections of one rotation.

    Args:
        hu: The object, ``(z, y, x)``.
        spacing_mm: Its voxel size.
        scanner: The scanner.
        slab: The slices to scan. With none, the first axis holds separate images, each scanned in the central plane.
        grid: The ``(y, x)`` size of the reconstruction, if the object is sampled more finely than that.
        device: ``"cpu"`` or ``"cuda"``; by default the GPU if there is one.
        resident: Leave a sinogram that is made on a GPU there. It then serves only :meth:`Projections.at_dose` and
            :meth:`Projections.reconstruct`.

    Returns:
        The projections.
    """
    planar = slab is None
    ny, nx = grid or hu.shape[1:]
    grid_spacing = (spacing_mm[0], spacing_mm[1] * hu.shape[1] / ny, spacing_mm[2] * hu.shape[2] / nx)
    slices = len(hu) if slab is None else slab.stop - slab.start
    scanner.check_memory((slices, ny, nx), grid_spacing)
    geometry = scanner.geometry((1 if planar else slices, ny, nx), grid_spacing)
    if slab is None:
        mu = scanner.to_mu(hu)
        diameter = water_diameter_mm(mu, spacing_mm, scanner.water_per_mm)
    else:
        margin = _slices_crossed_beyond(slices, geometry, corner_radius_mm(hu.shape, spacing_mm))
        crossed = np.arange(slab.start - margin, slab.stop + margin)
        # The end slices are repeated, so that no ray leaves the object early.
        mu = scanner.to_mu(hu.take(crossed, axis=0, mode="clip"))
        diameter = water_diameter_mm(mu[margin : margin + slices], spacing_mm, scanner.water_per_mm).mean()
    if resident and resolve_device(device) == "cuda":
        mu = backend(device).to_device(mu)
    return Projections(
        sinogram=project(mu, spacing_mm, geometry, planar=planar, device=device),
        geometry=geometry,
        incident_counts=scanner.incident_counts(geometry, diameter),
        electronic_variance=scanner.electronic_variance(geometry),
        planar=planar,
        scanner=scanner,
        shape=(slices, ny, nx),
        spacing_mm=grid_spacing,
        device=device,
    )


def _slices_crossed_beyond(slices: int, geometry: ConeBeam, radius_mm: float) -> int:
    """How many slices past each end of a slab the cone reaches, at the far side of the object."""
    half_height = (geometry.detector_shape[0] - 1) / 2  # at the axis, where a row is one slice
    reach = half_height * (1 + radius_mm / geometry.source_origin_mm)
    return math.ceil(reach - (slices - 1) / 2)


def reconstruct_together(scans: Sequence[Projections]) -> list[np.ndarray]:
    """Reconstruct several measurements of one object. On a CPU, planar ones share a pass and its geometry."""
    first = scans[0]
    if not first.planar or on_gpu(first.sinogram):
        return [scan.reconstruct() for scan in scans]
    stacked = replace(first, shape=(len(scans) * first.shape[0], *first.shape[1:]))
    sinograms = np.concatenate([scan.sinogram for scan in scans])
    return np.split(stacked.reconstruct(sinograms), len(scans))
