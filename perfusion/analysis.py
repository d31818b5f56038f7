"""From a series to its maps and lesions."""

from dataclasses import dataclass
from types import EllipsisType

import numpy as np

from ctsim.scan import Scan
from ctsim.support.errors import InputError
from perfusion.deconvolution import MIN_FLOW, Maps, as_cbf, posterior_maps
from perfusion.lesions import Certainty, LesionFinder, Lesions
from perfusion.masks import brain_mask, hypodense_mask, tissue_mask
from perfusion.model_maps import fit_series
from perfusion.motion import correct_motion, through_plane_movements
from perfusion.preprocessing import align_slices, frame_times, slice_delays
from perfusion.settings import BAYES, MAP_NAMES, Settings
from perfusion.svd_maps import SvdSeries
from perfusion.vessels import Vessels, count_baseline, enhancement, find_vessels, frame_noise_hu, input_curves

EARLY_FRAMES = 3  # in whose mean the brain is found

Box = tuple[EllipsisType, slice, slice]  # an index that crops the last two axes


@dataclass(frozen=True, eq=False)
class Landmarks:
    """What is found once in a series, and can be reused for other versions of it."""

    brain: np.ndarray
    tissue: np.ndarray  # the brain without vessels and CSF
    vessels: Vessels


@dataclass(frozen=True, eq=False)
class Analysis:
    """What :func:`analyse` finds in a series.

    Attributes:
        maps: ``(z, y, x)`` maps, which are zero outside ``landmarks.tissue``.
        lesions: The masks and volumes of the core and the hypoperfusion.
        landmarks: The brain, its tissue, and the voxels of the artery and the vein.
        times_s: Each frame's time from the first.
        aif: The arterial input as used, in HU of enhancement: corrected for partial volume, or as given.
        artery: The artery's enhancement as measured, or None if no vessels were sought.
        vein: The vein's, likewise.
        noise_hu: The standard deviation of one frame's noise in the brain.
        movements_mm: How far the head had moved in plane at each frame, from the first. Zero if that was not sought.
        z_movements_mm: The same through the plane, which is not corrected. None if it was not sought or cannot be told.

    >>> from perfusion import make_stroke_phantom
    >>> analysis = analyse(make_stroke_phantom(0, size=128).series(np.arange(30) * 2.0))
    >>> analysis.maps.cbf.shape, analysis.aif.shape
    ((1, 128, 128), (30,))
    """

    maps: Maps
    lesions: Lesions
    landmarks: Landmarks
    times_s: np.ndarray
    aif: np.ndarray
    artery: np.ndarray | None
    vein: np.ndarray | None
    noise_hu: float
    movements_mm: np.ndarray
    z_movements_mm: np.ndarray | None

    @property
    def through_plane_mm(self) -> float | None:
        """The head's largest movement along z."""
        return None if self.z_movements_mm is None else float(self.z_movements_mm.max())

    @property
    def motion_mm(self) -> float:
        """The head's largest movement in plane."""
        return float(self.movements_mm.max())

    @property
    def relative_cbf(self) -> np.ndarray:
        """CBF as a share of the mean in the other side's normal tissue."""
        return self.maps.cbf / np.maximum(self.lesions.normal_cbf, MIN_FLOW)

    @property
    def masks(self) -> dict[str, np.ndarray]:
        """The core, the hypoperfusion and the tissue, by the names that files give them."""
        return {"core": self.lesions.core, "hypoperfusion": self.lesions.hypoperfusion, "tissue": self.landmarks.tissue}


@dataclass(frozen=True, eq=False, kw_only=True)
class _Curves:
    """What is deconvolved. Nothing outside the brain's bounding box is needed for that."""

    box: Box
    enhancement_hu: np.ndarray  # (t, z, y, x), inside the box
    aif: np.ndarray
    times_s: np.ndarray
    spacing_mm: tuple[float, ...]
    shape: tuple[int, ...]  # of a whole frame

    def uncropped(self, part: np.ndarray) -> np.ndarray:
        """A ``(z, y, x)`` volume that is zero outside the box."""
        volume = np.zeros(self.shape, part.dtype)
        volume[self.box] = part
        return volume


def analyse(
    scan: Scan,
    settings: Settings | None = None,
    *,
    dt_s: float | None = None,
    mask: np.ndarray | None = None,
    aif: np.ndarray | None = None,
    landmarks: Landmarks | None = None,
) -> Analysis:
    """Correct motion, find the brain and the vessels, deconvolve, and find the lesions.

    Args:
        scan: A time series ``(t, z, y, x)`` of a head, in HU.
        settings: How the maps are made. By default ``Settings()``.
        dt_s: The seconds between frames, in place of the scan's own times.
        mask: A ``(z, y, x)`` brain mask, in place of the automatic one.
        aif: An arterial input with one value in HU for each frame, in place of the automatic one. It is taken as
            free of partial volume.
        landmarks: Those of another version of this series, so that both are measured in the same places.

    Returns:
        The maps, the lesions, and the curves behind them.

    Raises:
        InputError: If the scan is not a timed series with a brain, a baseline and a whole bolus.

    >>> from perfusion import make_stroke_phantom
    >>> series = make_stroke_phantom(0, size=128).series(np.arange(30) * 2.0)
    >>> lesions = analyse(series, Settings(motion=False)).lesions
    >>> lesions.core_ml < lesions.hypoperfusion_ml
    True
    """
    settings = settings or Settings()
    spacing_mm = scan.spacing_mm
    times_s = frame_times(scan, dt_s)
    _check_shapes(scan, mask, aif)
    hu, movements_mm = _aligned(scan, times_s, dt_s, settings.motion)
    z_movements_mm = through_plane_movements(hu, spacing_mm) if settings.motion else None

    if landmarks:
        brain = landmarks.brain
        vessels = landmarks.vessels
    else:
        brain = brain_mask(hu[:EARLY_FRAMES].mean(axis=0), spacing_mm) if mask is None else mask.astype(bool)
        vessels = find_vessels(hu, times_s, brain, spacing_mm) if aif is None else _baseline_only(aif)
    used_aif, artery, vein = _arterial_input(hu, times_s, vessels, aif)

    box = _bounding_box(brain)
    noise_hu = _noise_hu(hu[box], brain[box])
    curves = _Curves(
        box=box,
        enhancement_hu=enhancement(hu[box], vessels.baseline_frames),
        aif=used_aif,
        times_s=times_s,
        spacing_mm=spacing_mm,
        shape=brain.shape,
    )
    if landmarks is None:
        landmarks = Landmarks(brain, _find_tissue(hu[: vessels.baseline_frames], curves, brain, noise_hu), vessels)

    finder = LesionFinder(tissue=landmarks.tissue, brain=brain, spacing_mm=spacing_mm, settings=settings)
    if settings.method == BAYES:
        maps, lesions = _by_model(hu, curves, finder, vessels.baseline_frames)
    else:
        maps, lesions = _by_svd(curves, finder)
    return Analysis(maps, lesions, landmarks, times_s, used_aif, artery, vein, noise_hu, movements_mm, z_movements_mm)


def _by_model(hu: np.ndarray, curves: _Curves, finder: LesionFinder, baseline_frames: int) -> tuple[Maps, Lesions]:
    box = curves.box
    tissue = finder.tissue[box]
    found = fit_series(hu[box], curves.aif, curves.times_s, tissue, finder.brain[box], curves.spacing_mm)
    unenhanced_hu = hu[:baseline_frames][box].mean(axis=0)
    certainty = Certainty(
        cbf_sd=curves.uncropped(as_cbf(found.flow_sd_per_s)),
        tmax_sd=curves.uncropped(found.tmax_sd_s),
        is_hypodense=curves.uncropped(hypodense_mask(unenhanced_hu, tissue, curves.spacing_mm)),
    )
    in_brain = posterior_maps(found)
    lesions = finder.in_model_maps(curves.uncropped(in_brain.cbf), curves.uncropped(in_brain.tmax), certainty)
    return Maps(**{name: curves.uncropped(values * tissue) for name, values in vars(in_brain).items()}), lesions


def _by_svd(curves: _Curves, finder: LesionFinder) -> tuple[Maps, Lesions]:
    series = SvdSeries(
        enhancement_hu=curves.enhancement_hu,
        tissue=finder.tissue[curves.box],
        aif=curves.aif,
        times_s=curves.times_s,
        spacing_mm=curves.spacing_mm,
        settings=finder.settings,
    )
    smoother = series.lesion_maps(finder.brain[curves.box])
    lesions = finder.in_svd_maps(curves.uncropped(smoother.cbf), curves.uncropped(smoother.tmax))
    del smoother  # five volumes, freed before five more are made
    maps = series.maps()
    return Maps(*(curves.uncropped(getattr(maps, name)) for name in MAP_NAMES)), lesions


def _check_shapes(scan: Scan, mask: np.ndarray | None, aif: np.ndarray | None) -> None:
    if mask is not None and (mask.shape != scan.hu.shape[1:] or not mask.any()):
        raise InputError(f"the mask must be shaped {scan.hu.shape[1:]} and not empty; it is shaped {mask.shape}")
    if aif is not None and np.shape(aif) != (len(scan.hu),):
        raise InputError(f"the arterial input has {np.size(aif)} values for {len(scan.hu)} frames")


def _aligned(scan: Scan, times_s: np.ndarray, dt_s: float | None, motion: bool) -> tuple[np.ndarray, np.ndarray]:
    """The series aligned in space and in time, and each frame's movement in mm."""
    hu = scan.hu
    movements_mm = np.zeros(len(hu))
    if motion:
        hu, movements_mm = correct_motion(hu, scan.spacing_mm)
    delays_s = slice_delays(scan, dt_s)
    if delays_s is not None:
        hu = align_slices(hu, times_s, delays_s)
    return hu, movements_mm


def _baseline_only(aif: np.ndarray) -> Vessels:
    """A given arterial input tells the baseline, and no vessel is sought."""
    if not np.ptp(aif) > 0:
        raise InputError("no bolus: the arterial input is constant")
    no_voxels = np.zeros(0, int)
    return Vessels(count_baseline(np.asarray(aif, float)), artery=no_voxels, vein=no_voxels)


def _arterial_input(
    hu: np.ndarray, times_s: np.ndarray, vessels: Vessels, given: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The enhancement to deconvolve by, and that of the artery and the vein if their voxels are known."""
    artery = vein = None
    if len(vessels.artery):
        artery, vein, partial_volume_factor = input_curves(hu, times_s, vessels)
        if given is None:
            return artery * partial_volume_factor, artery, vein
    return enhancement(np.asarray(given, float), vessels.baseline_frames), artery, vein


def _bounding_box(mask: np.ndarray) -> Box:
    rows = np.flatnonzero(mask.any(axis=(0, 2)))
    columns = np.flatnonzero(mask.any(axis=(0, 1)))
    return ..., slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _noise_hu(hu: np.ndarray, brain: np.ndarray) -> float:
    every_second_pixel = (..., slice(None, None, 2), slice(None, None, 2))
    return frame_noise_hu(hu[every_second_pixel][:, brain[every_second_pixel]])


def _find_tissue(baseline_frames: np.ndarray, curves: _Curves, brain: np.ndarray, noise_hu: float) -> np.ndarray:
    box = curves.box
    unenhanced_hu = baseline_frames[box].mean(axis=0)
    tissue = np.zeros_like(brain)
    tissue[box] = tissue_mask(unenhanced_hu, curves.enhancement_hu, curves.aif, brain[box], curves.spacing_mm, noise_hu)
    if not tissue.any():
        raise InputError(
            "no brain tissue is left once vessels and fluid are removed. Check the mask and the arterial input"
        )
    return tissue
