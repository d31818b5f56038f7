"""What is put in the scanner for each case of a subject: a phantom, or some slices of a real scan."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import scipy.interpolate

from benchmarks.data.discovery import read_scan
from benchmarks.data.index import Files, Volume
from benchmarks.data.subjects import BodyRecipe, SliceRun, StrokeRecipe
from ctsim.io import dicom_read
from ctsim.io.dicom_index import Image, index
from ctsim.phantoms import make_phantom
from ctsim.scan import Scan
from perfusion.c_arm import CArm
from perfusion.phantom import make_pattern_phantom


@dataclass(frozen=True, kw_only=True)
class ScanTarget:
    """What is scanned for one case."""

    scan: Scan
    scored: list[int]
    first_slice: int = 0  # the subject's number for slice 0
    grid: tuple[int, int] | None = None  # of the reconstruction, if the scan is finer than that
    anatomy: str | None = None
    supplied: dict[float, Scan] = field(default_factory=dict)  # the data set's own low-dose scans
    truth: dict[str, np.ndarray] = field(default_factory=dict)  # a stroke phantom's maps
    at_times: Callable[[np.ndarray], Scan] | None = None  # for a C-arm, whose views each see their own moment
    place: str = ""  # the file or folder by which to name it


def phantom_target(recipe: BodyRecipe | StrokeRecipe, training: bool, arm: CArm | None) -> ScanTarget:
    """Paint a phantom."""
    size = round(recipe.size * recipe.fineness)
    slices = recipe.slice_count
    scored = recipe.used_slices(training)
    grid = (recipe.size, recipe.size)
    if isinstance(recipe, BodyRecipe):
        body = make_phantom(
            recipe.anatomy, recipe.seed, size=size, slices=slices, thickness_mm=recipe.thickness_mm, scale=recipe.scale
        )
        return ScanTarget(scan=body.scan, scored=scored, grid=grid, anatomy=recipe.anatomy)
    head = make_pattern_phantom(
        recipe.pattern,
        recipe.seed,
        residue=recipe.residue,
        dispersion=recipe.dispersion,
        size=size,
        slices=slices,
        thickness_mm=recipe.thickness_mm,
    )
    times = arm.times_s if arm else np.arange(recipe.frames) * recipe.dt_s
    truth = head.truth(recipe.size) | {"aif": head.aif(times)}
    return ScanTarget(
        scan=head.series(times), scored=scored, grid=grid, anatomy="head", truth=truth, at_times=head.series
    )


def real_targets(
    volumes: Sequence[Volume], runs: Sequence[SliceRun], doses: Sequence[float], arm: CArm | None
) -> Iterator[ScanTarget]:
    """Read a real subject's slices, one run at a time."""
    reader = _SliceReader()
    for run in runs:
        volume = volumes[run.volume]
        scan = reader.read(volume.full.files, volume, run)
        supplied = {dose: reader.read(volume.low[dose].files, volume, run) for dose in doses if dose in volume.low}
        slices_before = sum(earlier.slices for earlier in volumes[: run.volume])
        yield ScanTarget(
            scan=scan,
            scored=[z - run.start for z in run.scored],
            first_slice=slices_before + run.start,
            supplied=supplied,
            at_times=_between_frames(scan) if arm and volume.is_series else None,
            place=volume.place,
        )


class _SliceReader:
    """Reads runs of slices. Of a DICOM volume it opens only those files, and anything else it reads once."""

    def __init__(self) -> None:
        self._whole: dict[Files, Scan] = {}

    def read(self, files: Files, volume: Volume, run: SliceRun) -> Scan:
        wanted = slice(run.start, run.stop)
        if not isinstance(files, str) and not volume.is_series:
            scan = dicom_read.stack(_images(files[wanted]), Path(volume.place))
            return _with_step_of(volume, scan)
        if files not in self._whole:
            self._whole[files] = read_scan(Path(files) if isinstance(files, str) else _images(files))
        whole = self._whole[files]
        delays = None if whole.slice_delays_s is None else whole.slice_delays_s[:, wanted]
        return replace(whole, hu=whole.hu[..., wanted, :, :], slice_delays_s=delays)


def _images(files: Sequence[tuple[str, int]]) -> list[Image]:
    wanted = {(Path(path), frame) for path, frame in files}
    images = index(sorted({path for path, _ in wanted})).sound_images()
    return [image for image in images if (image.path, image.frame) in wanted]


def _with_step_of(volume: Volume, some: Scan) -> Scan:
    """Rounded positions can make a few slices seem uneven, or further apart, where the whole volume shows the step."""
    assert some.origin
    step_mm = volume.spacing_mm[0]
    agrees = some.origin.places is None and abs(some.spacing_mm[0] - step_mm) < 1e-3
    if len(some.hu) == 1 or agrees:
        return some
    return replace(some, spacing_mm=(step_mm, *some.spacing_mm[1:]), origin=replace(some.origin, places=None))


def _between_frames(scan: Scan) -> Callable[[np.ndarray], Scan]:
    """A series at any times, by linear interpolation."""
    assert scan.times_s is not None
    frame_times = scan.times_s - scan.times_s[0]
    weights_at = scipy.interpolate.make_interp_spline(frame_times, np.eye(len(frame_times)), k=1)

    def at_times(times_s: np.ndarray) -> Scan:
        weights = weights_at(np.clip(times_s, 0, frame_times[-1])).astype(np.float32)
        return replace(scan, hu=np.tensordot(weights, scan.hu, 1), times_s=times_s, slice_delays_s=None)

    return at_times
