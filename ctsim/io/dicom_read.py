"""Stacking DICOM images into a volume or a series."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pydicom

from ctsim.errors import InputError, blame
from ctsim.files import files_under
from ctsim.io.dicom_index import DAY_S, Image, by_series, index, quietly
from ctsim.io.space import UNTURNED, inverse, spacing_of, to_suite, turn
from ctsim.io.values import replace_padding
from ctsim.scan import Origin, Scan, check_size

SAME_PLACE_MM = 0.02
LEAST_SERIES_AS_FRAMES, LONGEST_FRAME_STEP_S = 8, 20.0
RETIRED_SYNTAXES = ("1.2.840.10008.1.2.4.53", "1.2.840.10008.1.2.4.55")


def read(path: Path, series: str | int | None, regular: bool) -> Scan:
    """See :func:`ctsim.load`."""
    images, skipped = index(files_under(path))
    if not images:
        if path.is_file():
            raise InputError(f"{path}: is not a CT image: it is {next(iter(skipped))}")
        raise InputError(f"{path}: holds no CT images{describe_skipped(skipped)}")
    return stack(_choose(path, join_frames(by_series(images)), series), path, regular)


def describe_skipped(skipped: Counter[str]) -> str:
    """A clause that lists the files left out."""
    return "; left out " + ", ".join(f"{count} x {reason}" for reason, count in skipped.items()) if skipped else ""


def join_frames(groups: list[list[Image]]) -> list[list[Image]]:
    """Join the many like series in which some scanners store one perfusion scan, a frame each."""
    alike: dict[object, list[list[Image]]] = {}
    for group in groups:
        first, heights = group[0], tuple(sorted(round(image.height_mm, 1) for image in group))
        alike.setdefault((first.patient, first.shape, first.pixel_mm, first.kernel, heights), []).append(group)
    joined = []
    for members in alike.values():
        images = list(itertools.chain(*members))
        times = (arrange(images) or (None, None))[1] if len(members) >= LEAST_SERIES_AS_FRAMES else None
        joined += [images] if times is not None and np.diff(times).max() <= LONGEST_FRAME_STEP_S else members
    return joined


def _choose(path: Path, groups: list[list[Image]], wanted: str | int | None) -> list[Image]:
    chosen = groups
    if wanted is not None:
        chosen = [group for group in groups if str(wanted) in (group[0].series_number, group[0].series)]
        chosen = chosen or [group for group in groups if str(wanted).lower() in group[0].description.lower()]
    if len(chosen) == 1:
        return chosen[0]
    lines = [
        f"  series {g[0].series_number or '?'}: {g[0].description!r}, {len(g)} image(s), UID {g[0].series}"
        for g in groups[:20]
    ]
    problem = f"holds {len(groups)} CT series" if wanted is None else f"{len(chosen)} of its series match {wanted!r}"
    hint = "Choose one by number, UID or description with --series (series= in Python)"
    raise InputError("\n".join([f"{path}: {problem}. {hint}:", *lines, *["  ..."] * (len(groups) > 20)]))


def by_position(images: Sequence[Image]) -> list[list[Image]]:
    """Images in order along the normal, those at one position together."""
    places: list[list[Image]] = []
    last = -np.inf
    for height, _, image in sorted((image.height_mm, n, image) for n, image in enumerate(images)):
        if height - last > SAME_PLACE_MM:
            places.append([])
        places[-1].append(image)
        last = height
    return places


def arrange(images: Sequence[Image]) -> tuple[list[list[Image]], np.ndarray | None] | None:
    """Images as ``[frame][slice]``, with the frames' times; None if positions repeat but not as a timed series."""
    places = by_position(images)
    if len(places) == len(images):
        return [[place[0] for place in places]], None
    if len({len(place) for place in places}) > 1:
        return None
    for clock in range(len(images[0].clocks_s)):
        times = np.array([[image.clocks_s[clock] for image in place] for place in places], float)
        if np.ptp(times) > DAY_S / 2 and times.max() < DAY_S:  # midnight passed, and there is no date
            times[times < DAY_S / 2] += DAY_S
        order = np.argsort(times, axis=1)
        times = np.sort(times, axis=1)
        if (np.diff(times, axis=1) > 0).all():
            frames = [[place[n] for place, n in zip(places, column, strict=True)] for column in order.T]
            return frames, (times - times[:, :1]).mean(axis=0).round(6)
    return None


def why_irregular(slices: Sequence[Image]) -> str | None:
    """What keeps ordered slices from forming a regular grid."""
    if len(slices) == 1:
        return None
    offsets = np.array([image.position for image in slices]) - slices[0].position
    heights = offsets @ slices[0].normal
    steps, causes = np.diff(heights), []
    sideways = np.linalg.norm(offsets - np.outer(heights, slices[0].normal), axis=1).max()
    if sideways > max(0.25 * min(slices[0].pixel_mm), 1e-3 * heights[-1]):
        causes.append(f"the stack is sheared by {np.degrees(np.arctan2(sideways, heights[-1])):.1f}° (gantry tilt)")
    if steps.min() <= SAME_PLACE_MM:
        first, second = (image.path.name for image in slices[int(steps.argmin()) :][:2])
        causes.append(f"{first} and {second} repeat one position, and no frame times make them a series")
    steps = steps[steps > SAME_PLACE_MM]
    if len(steps) and np.ptp(steps) > min(0.11, 0.2 * np.median(steps)) + 0.02 * np.median(steps):
        causes.append(f"the slices have gaps or uneven steps, from {steps.min():.4g} to {steps.max():.4g} mm")
    return "; ".join(causes) or None


def why_mixed(images: Sequence[Image]) -> str | None:
    """What keeps images from sharing one in-plane grid."""
    first = images[0]
    for what, name, tolerance in (
        ("sizes", "shape", 0),
        ("pixel spacings", "pixel_mm", 1e-4),
        ("orientations", "orientation", 1e-3),
    ):
        odd = (
            np.abs(np.array([getattr(image, name) for image in images]) - getattr(first, name)).max(axis=1) > tolerance
        )
        if odd.any():
            other = images[int(odd.argmax())]
            return (
                f"mixed {what}: {first.path.name} has {getattr(first, name)}, {other.path.name} {getattr(other, name)}"
            )
    return None


def stack(images: Sequence[Image], path: Path, regular: bool = True) -> Scan:
    """Read the pixels of one series."""
    if mixed := why_mixed(images):
        raise InputError(f"{path}: {mixed}")
    frames, times = arrange(images) or ([list(itertools.chain(*by_position(images)))], None)
    slices, first = frames[0], frames[0][0]
    irregular = why_irregular(slices)
    if irregular and regular:
        raise InputError(
            f"{path}: is not a regular volume: {irregular}. Its files can be used one by one, or with --data"
        )

    span = slices[-1].height_mm - first.height_mm
    step = span / (len(slices) - 1) if span > SAME_PLACE_MM and not irregular else first.thickness_mm
    if step is None:
        raise InputError(f"{path}: has no slice thickness")
    stored_affine = np.eye(4)
    across, down = np.reshape(first.orientation, (2, 3))
    stored_affine[:3] = np.column_stack(
        [across * first.pixel_mm[1], down * first.pixel_mm[0], first.normal * step, first.position]
    )
    stored_affine[:2] *= -1  # LPS to RAS
    shape = np.array([*first.shape[::-1], len(slices)])
    axes, affine = to_suite(stored_affine, tuple(shape))
    if axes[2, 0] != 2:  # coronal and sagittal images stay as they are
        axes, affine = UNTURNED, stored_affine

    with blame(path):
        check_size((len(frames), *shape))
    hu = np.empty((len(frames), *shape[np.argsort(axes[:, 0])][::-1]), np.float32)
    stored = turn(hu, inverse(axes))
    places: dict[Path, list[tuple[Image, np.ndarray]]] = {}
    for frame, targets in zip(frames, stored, strict=True):
        for image, target in zip(frame, targets, strict=True):
            places.setdefault(image.path, []).append((image, target))
    for file, wanted in places.items():
        _decode(file, wanted)
    sources = tuple((image.path, image.frame) for frame in frames for image in frame)
    origin = Origin(path, affine, axes, dicom_frames=sources, thickness_mm=first.thickness_mm, irregular=irregular)
    with blame(path):
        return Scan(hu if times is not None else hu[0], spacing_of(affine), times, origin)


def _decode(path: Path, wanted: list[tuple[Image, np.ndarray]]) -> None:
    with quietly(path):
        data = wanted[0][0].header
        unread = data.get_item("PixelData", keep_deferred=True)
        syntax = data.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian).value
        if syntax in RETIRED_SYNTAXES:
            raise InputError(f"uses the retired transfer syntax {syntax} ({syntax.name}), which is not supported")
        for image, target in wanted:
            np.multiply(pydicom.pixels.pixel_array(data, index=image.frame), np.float32(image.slope), out=target)
            target += np.float32(image.intercept)
            replace_padding(target, image.padding_hu)
        data["PixelData"] = unread
