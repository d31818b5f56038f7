"""From what a detector read to line integrals."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.ndimage

from ctsim.measured.stacks import Stack, open_frames
from ctsim.operators.truncation import LOOKED_AT_VIEWS
from ctsim.support.cli import log
from ctsim.support.errors import InputError
from ctsim.support.threads import chunks

BATCH_VALUES = 1 << 25  # of the projections, read at a time
SAMPLE_VALUES = 1 << 24  # at most, of those by which the scan is judged
MAX_LINE_INTEGRAL = 25.0  # no detector sees one photon in e²⁵
MIN_TRANSMISSION = 1e-5  # what a reading at or under the dark field is taken as
DEAD_SHARE = 0.02  # of the usual flat field, under which a pixel is taken as dead
MAX_DEAD_SHARE = 0.5  # of the pixels
MAX_AIR_TRANSMISSION = 2.0
MIN_AIR_TRANSMISSION = 1e-3
AIR_TOLERANCE = 0.1
AIR_PERCENTILE = 98
NOTABLE_STARVED_SHARE = 0.001


@dataclass(frozen=True)
class Fields:
    """A detector's mean readings without an object, each ``(rows, 1, columns)``."""

    dark: np.ndarray
    beam: np.ndarray  # the flat field less the dark one
    dead: tuple[np.ndarray, np.ndarray]  # rows and columns
    stand_ins: tuple[np.ndarray, np.ndarray]  # the nearest live pixel of each


class Readings:
    """A measured scan, as line integrals ``(rows, views, columns)``.

    Attributes:
        sample: Some views from all over the scan.
        relative_beam: The intensity in air over its usual value, which broadcasts against the projections.
    """

    def __init__(self, stack: Stack, flat: Path | float | None, dark: Path | float | None, trusted: bool) -> None:
        """``flat`` and ``dark`` are files or single values. ``trusted`` line integrals may look like something else."""
        if flat is None and dark is not None:
            raise InputError("--dark needs --flat too")
        self._stack = stack
        self._fields = None if flat is None else _fields(stack, flat, dark or 0.0)
        self.relative_beam = self._fields.beam / np.median(self._fields.beam) if self._fields else 1.0
        rows, views, columns = stack.shape
        count = np.clip(SAMPLE_VALUES // (rows * columns), 2, LOOKED_AT_VIEWS)
        sampled = slice(0, views, max(1, views // count))
        raw = self._finite(sampled)
        if self._fields:
            self._check_counts(raw, self._fields)
        elif not trusted:
            self._check_line_integrals(raw)
        self.sample = self._line_integrals(raw)
        starved = (self.sample >= -np.log(MIN_TRANSMISSION) - 1e-3).mean() if self._fields else 0
        if starved > NOTABLE_STARVED_SHARE:
            log.warning(f"warning: {stack.stored.path}: {starved:.1%} of the rays read no more than the dark field")

    def batches(self) -> list[slice]:
        """The views in runs that are small enough to hold."""
        return _batches(self._stack)

    def views(self, views: slice) -> np.ndarray:
        """Some views."""
        return self._line_integrals(self._finite(views))

    def _finite(self, views: slice) -> np.ndarray:
        values = self._stack.views(views)
        if not (np.isfinite(values.min()) and np.isfinite(values.max())):
            row, place, column = np.argwhere(~np.isfinite(values))[0]
            view = range(self._stack.shape[1])[views][place]
            where = f"view {view}, row {row}, column {column}"
            raise InputError(f"{self._stack.stored.path}: holds a NaN or infinite value at {where}, counted from 0")
        return values

    def _line_integrals(self, values: np.ndarray) -> np.ndarray:
        """In place."""
        fields = self._fields
        if fields is None:
            return values
        values -= fields.dark
        values /= fields.beam
        values[fields.dead[0], :, fields.dead[1]] = values[fields.stand_ins[0], :, fields.stand_ins[1]]
        np.maximum(values, np.float32(MIN_TRANSMISSION), out=values)
        return np.negative(np.log(values, out=values), out=values)

    def _check_counts(self, raw: np.ndarray, fields: Fields) -> None:
        path = self._stack.stored.path
        brightest = np.percentile((raw - fields.dark) / fields.beam, AIR_PERCENTILE)
        are_small = raw.max() <= MAX_LINE_INTEGRAL < np.median(fields.beam)
        if brightest < MIN_AIR_TRANSMISSION or (are_small and (raw != np.rint(raw)).any()):
            raise InputError(
                f"{path}: its values reach only {raw.max():.3g}, where the flat field is {np.median(fields.beam):.4g}. "
                "If they are line integrals, leave out --flat"
            )
        if brightest > MAX_AIR_TRANSMISSION:
            raise InputError(
                f"{path}: is up to {brightest:.3g} times as bright as the flat field, so that is not its own"
            )

    def _check_line_integrals(self, raw: np.ndarray) -> None:
        path = self._stack.stored.path
        highest = np.percentile(raw, AIR_PERCENTILE)
        if highest > MAX_LINE_INTEGRAL:
            raise InputError(
                f"{path}: holds counts, not line integrals: its values reach {raw.max():.4g}. Give the flat field, or "
                "the reading in air, with --flat"
            )
        profile = raw.mean(axis=(0, 1))
        darker_end, brighter_end = sorted(profile[[0, -1]])
        # In transmissions, air is bright. A half-fan has air on one side only, where it reads one.
        has_bright_sides = darker_end > max(0.5, np.percentile(profile, 60))
        if has_bright_sides or (abs(brighter_end - 1) < AIR_TOLERANCE and abs(highest - 1) < AIR_TOLERANCE):
            raise InputError(
                f"{path}: is brightest at its side, so it holds transmissions or counts, not line integrals. Give the "
                "reading in air, such as --flat 1. If they are line integrals, state line_integrals = true"
            )


def _batches(stack: Stack) -> list[slice]:
    rows, views, columns = stack.shape
    return chunks(views, max(1, BATCH_VALUES // (rows * columns)))


def _fields(stack: Stack, flat: Path | float, dark: Path | float) -> Fields:
    dark_field = _mean_image(dark, stack)
    beam = _mean_image(flat, stack) - dark_field
    is_dead = ~(beam[:, 0] > max(DEAD_SHARE * np.nanpercentile(beam, 75), 0))
    if is_dead.mean() > MAX_DEAD_SHARE:
        raise InputError(f"--flat {flat}: is no brighter than the dark field in most pixels. Are the two swapped?")
    dead_rows, dead_columns = np.nonzero(is_dead)
    if is_dead.any():
        log.warning(f"note: {flat}: {len(dead_rows)} pixel(s) are dead, and take the values of the nearest live ones")
    nearest = scipy.ndimage.distance_transform_edt(is_dead, return_distances=False, return_indices=True)
    live_rows, live_columns = nearest[:, dead_rows, dead_columns]
    for field in (beam, dark_field):
        field[dead_rows, 0, dead_columns] = field[live_rows, 0, live_columns]
    return Fields(dark_field, beam, (dead_rows, dead_columns), (live_rows, live_columns))


def _mean_image(source: Path | float, like: Stack) -> np.ndarray:
    rows, _, columns = like.shape
    if not isinstance(source, Path):
        return np.full((rows, 1, columns), source, np.float32)
    frames = open_frames(source, like)
    sums = [frames.views(batch).sum(axis=1, keepdims=True, dtype=float) for batch in _batches(frames)]
    return (np.sum(sums, axis=0) / frames.shape[1]).astype(np.float32)
