"""``python -m reports figure``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.ndimage
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ctsim.measure.regions import regions
from ctsim.support.errors import InputError, unknown
from reports.paper.choices import chosen_doses, chosen_labels, new_names
from reports.render.image_grid import ColourScale, ImageColumn, image_grid
from reports.render.plots import pictured_dose
from reports.render.style import ORANGE, Picture, Styles
from reports.results.entries import main_rows, percent
from reports.results.format import Results
from reports.results.samples import Sample
from reports.results.saved_images import saved_sample, saved_slices
from reports.results.schema import SCORES
from reports.results.vocabulary import PERFUSION_STUDY
from reports.sections.base import Report
from reports.sections.images.figures import DIFFERENCE_SCALE

REFERENCE = "reference"
MAX_ACROSS = 6
PROFILE_IN = 1.3  # its height
LINE_COLOUR = "#56B4E9"

Line = tuple[float, float, float, float]  # from (y, x) to (y, x), in pixels


@dataclass(frozen=True, kw_only=True)
class FigureRequest:
    """The command's options."""

    methods: Sequence[str] = ()
    dose: float | None = None
    subject: str | None = None
    slice: int | None = None
    roi: Sequence[int] | None = None  # the centre's y and x, and the side
    window: Sequence[float] | None = None
    profile: Sequence[float] | None = None
    rename: Sequence[str] = ()


def paper_figure(results: Results, request: FigureRequest) -> Picture:
    """For each method: the slice with its scores, a region, and the difference. Below them, a line's profile."""
    report = Report(results)
    sample = _sample(report, request)
    doses = sorted({row["dose"] for row in sample.rows}, reverse=True)
    (dose,) = chosen_doses([request.dose or pictured_dose(doses)], doses)
    pairs = zip(sample.rows, sample.images, strict=True)
    images = {report.names(row): image for row, image in pairs if row["dose"] == dose}
    labels = chosen_labels(request.methods, images)
    names = new_names(request.rename, [REFERENCE, *images])
    low, high = request.window or sample.window
    if not low < high:
        raise InputError(f"a window is its lowest and highest HU, not {low:g} and {high:g}")
    zoom = _region(request.roi, sample.reference, (low, high))
    line = _line(request.profile, zoom, sample.reference.shape)

    columns = [ImageColumn(names.get(REFERENCE, REFERENCE), [sample.reference, sample.reference[zoom]])]
    for label in labels:
        image = images[label]
        columns.append(ImageColumn(names.get(label, label), [image, image[zoom], image - sample.reference]))
    grey = ColourScale("HU", low, high, "gray")
    figure, top_axes = image_grid(columns, [grey, grey, DIFFERENCE_SCALE], MAX_ACROSS)
    y, x = zoom
    box = Rectangle((x.start - 0.5, y.start - 0.5), x.stop - x.start, y.stop - y.start, fill=False, color=ORANGE)
    top_axes[0].add_patch(box)
    top_axes[0].plot(line[1::2], line[0::2], color=LINE_COLOUR, scalex=False, scaley=False)
    scores = report.names.entries(_scores_of(results, sample, dose))
    backing = {"facecolor": "black", "alpha": 0.7, "pad": 1, "linewidth": 0}
    for axes, label in zip(top_axes[1:], labels, strict=True):
        if label in scores:
            row = scores[label].iloc[0]
            text = f"{row.psnr:.2f} dB, {row.ssim:.3f}"
            axes.text(0.03, 0.03, text, transform=axes.transAxes, color="white", fontsize=6, va="bottom", bbox=backing)
    _add_profile(figure, columns, line, sample.info.pixel_mm or 1)

    scored_low, scored_high = sample.window
    caption = (
        f"Subject {sample.info.subject}, slice {sample.info.slice}, at {percent(dose)} dose, shown in [{low:g}, "
        f"{high:g}] HU: the image, the boxed region, the image minus the reference, and the profile along the line. "
        f"The numbers are this slice's PSNR and SSIM in [{scored_low:g}, {scored_high:g}] HU."
    )
    return Picture("figure", caption, figure)


def _sample(report: Report, request: FigureRequest) -> Sample:
    """The slice, from the saved images if there are any, and else from the report's samples."""
    folder = report.results.folders[0]
    samples = {(sample.info.subject, sample.info.slice): sample for sample in report.image_samples}
    saved = saved_slices(folder)
    places = [*samples, *saved]
    hint = "" if saved else ". Run it with --save-images to keep every slice"
    if not places:
        raise InputError(f"{folder}: holds no images{hint}")
    subject = request.subject or places[0][0]
    slices = sorted({z for name, z in places if name == subject})
    if not slices:
        raise InputError(f"{unknown('subject', subject, dict.fromkeys(name for name, _ in places))}{hint}")
    z = slices[0] if request.slice is None else request.slice
    if z not in slices:
        raise InputError(f"{folder}: holds slice(s) {', '.join(map(str, slices))} of {subject}, not {z}{hint}")
    return samples.get((subject, z)) or saved_sample(folder, subject, z, report.record.protocol.scoring.window)


def _scores_of(results: Results, sample: Sample, dose: float) -> pd.DataFrame:
    rows = main_rows(results.rows(SCORES))
    is_shown = (rows.subject == sample.info.subject) & (rows["slice"] == sample.info.slice) & (rows.dose == dose)
    return rows[is_shown & (rows["repeat"] == 0) & (rows.study != PERFUSION_STUDY)]


def _region(roi: Sequence[int] | None, reference: np.ndarray, window: tuple[float, float]) -> tuple[slice, slice]:
    if roi is None:
        return regions(reference, window)["detail"]
    y, x, side = roi
    top, left = y - side // 2, x - side // 2
    height, width = reference.shape
    if side < 2 or not (0 <= top <= height - side and 0 <= left <= width - side):
        raise InputError(f"a region of {side} pixels about ({y}, {x}) does not fit the image of {height} x {width}")
    return slice(top, top + side), slice(left, left + side)


def _line(profile: Sequence[float] | None, zoom: tuple[slice, slice], shape: tuple[int, ...]) -> Line:
    """By default, across the region's middle."""
    rows, columns = zoom
    middle = (rows.start + rows.stop) // 2
    y, x, end_y, end_x = profile or (middle, columns.start, middle, columns.stop - 1)
    if not all(0 <= place <= side - 1 for place, side in zip((y, x, end_y, end_x), shape * 2, strict=True)):
        raise InputError(f"the profile's ends must lie in the image of {shape[0]} x {shape[1]}")
    return y, x, end_y, end_x


def _add_profile(figure: Figure, columns: Sequence[ImageColumn], line: Line, pixel_mm: float) -> None:
    y, x, end_y, end_x = line
    length = math.hypot(end_y - y, end_x - x)
    count = round(length) + 1
    points = [np.linspace(y, end_y, count), np.linspace(x, end_x, count)]
    height = PROFILE_IN / figure.get_figheight()
    axes = figure.add_axes((0.07, -1.1 * height, 0.68, height))  # below the images; saving takes it in
    styles = Styles()
    for number, column in enumerate(columns):
        style = styles.line(str(number)) | {"marker": "", "label": f" {column.title}"}
        values = scipy.ndimage.map_coordinates(column.images[0], points, order=1)
        axes.plot(np.linspace(0, length * pixel_mm, count), values, **style)
    axes.set(xlabel="mm along the line", ylabel="HU")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=6)
