"""Pictures of one subject's perfusion maps and arterial curves."""

import numpy as np

from ctsim.support.files import dose_tag
from reports.render.image_grid import ColourScale, ImageColumn, image_grid
from reports.render.plots import dot_plot, pictured_dose
from reports.render.style import Picture, panels
from reports.results.entries import main_rows, mean_of, percent
from reports.results.metrics import CBF_MAPE, CBV_MAPE
from reports.results.samples import Sample
from reports.results.schema import PERFUSION
from reports.results.vocabulary import NOISE_FREE, NORMAL_DOSE, TRUTH
from reports.sections.base import Report
from reports.sections.perfusion.tables import REFERENCE_WORDS, STANDARDS, rows_against

MAP_SCALES = (
    ColourScale("CBF, mL/100 g/min", 0, 60),
    ColourScale("CBV, mL/100 g", 0, 6),
    ColourScale("MTT, s", 0, 15),
    ColourScale("Tmax, s", 0, 14),
)


def maps_picture(report: Report, sample: Sample, name: str, estimator: str) -> Picture:
    """Paper B's Figure 6."""
    dose, shown = _shown_rows(sample)
    y, x = _tissue_box(sample.images[0, 0])
    columns = []
    if len(sample.reference):
        columns.append(ImageColumn(TRUTH, list(sample.reference[:, y, x])))
    for index in shown:
        columns.append(ImageColumn(report.names(sample.rows[index]), list(sample.images[index, :, y, x])))
    figure, _ = image_grid(columns, MAP_SCALES, max_across=7)
    caption = (
        f"{_place_words(sample, dose)}: {estimator} maps by method, on shared scales (paper B, Figure 6). "
        "Vessels and fluid are left blank."
    )
    return Picture(f"{name}_{dose_tag(dose)}", caption, figure)


def errors_picture(report: Report, sample: Sample) -> Picture:
    """The subject's arterial curves, beside the errors over all subjects."""
    dose, shown = _shown_rows(sample)
    figure, (curve_axes, *error_axes) = panels(3, height_in=max(2.6, 0.16 * len(shown)))
    times_s = sample.info.times_s
    arteries = sample.info.arteries
    if times_s is not None and arteries is not None:
        for index in shown:
            style = report.styles.line(report.names(sample.rows[index]))
            curve_axes.plot(times_s, arteries[index], **style, markersize=2)
    curve_axes.set(xlabel="time, s", ylabel="arterial enhancement, HU")

    rows = main_rows(report.results.rows(PERFUSION))
    reference = NOISE_FREE if (rows.reference == NOISE_FREE).any() else NORMAL_DOSE
    entries = report.names.entries(rows_against(rows[rows.dose == dose], reference))
    for axes, metric in zip(error_axes, (CBF_MAPE, CBV_MAPE), strict=True):
        means = {label: mean_of(entry, metric.name) for label, entry in entries.items()}
        dot_plot(axes, means, report.styles, metric.title, labelled=axes is error_axes[0])
    caption = (
        f"{_place_words(sample, dose)}: the measured artery after each method. Beside it, errors against "
        f"{REFERENCE_WORDS[reference]} over all test subjects; the middle panel names the markers."
    )
    return Picture(f"perfusion_errors_{dose_tag(dose)}", caption, figure)


def _shown_rows(sample: Sample) -> tuple[float, list[int]]:
    """The pictured dose, and the indices of its rows with the standards first."""
    dose = pictured_dose(row["dose"] for row in sample.rows)
    indices = [index for index, row in enumerate(sample.rows) if row["dose"] == dose]
    return dose, sorted(indices, key=lambda index: sample.rows[index]["method"] not in STANDARDS)


def _tissue_box(values: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold a map's values, or all of them if it has none."""
    y, x = np.nonzero(np.isfinite(values))
    if not len(y):
        return slice(None), slice(None)
    return slice(y.min(), y.max() + 1), slice(x.min(), x.max() + 1)


def _place_words(sample: Sample, dose: float) -> str:
    return f"Subject {sample.info.subject}, slice {sample.info.slice}, {percent(dose)} dose"
