"""Pictures of the methods' images, and plots of their scores."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from ctsim.measure.regions import regions
from ctsim.support.files import dose_tag
from reports.render.image_grid import ColourScale, ImageColumn, image_grid
from reports.render.plots import dose_axis, dot_plot, pictured_dose
from reports.render.style import ORANGE, Picture, Styles, add_legend, panels
from reports.results.entries import Entries, Names, by_dose, main_rows, mean_of, percent
from reports.results.metrics import DETECTABILITY, REGIONS
from reports.results.samples import Sample
from reports.results.schema import PSNR, SCORES, SSIM
from reports.results.vocabulary import INPUT_METHOD
from reports.sections.base import Report
from reports.sections.images.scores import scores_by_dose, scores_note
from reports.sections.lesion_cost import lesion_cost

DIFFERENCE_SCALE = ColourScale("difference, HU", -60, 60, "RdBu_r")
MIN_MILLISECONDS = 0.1  # faster methods are drawn here


def comparison(sample: Sample, names: Names) -> Picture:
    """Every method's image, a zoomed region, and its difference from the reference."""
    dose = pictured_dose(row["dose"] for row in sample.rows)
    low, high = sample.window
    zoom = regions(sample.reference, (low, high))["detail"]
    columns = [ImageColumn("reference", [sample.reference, sample.reference[zoom]])]
    for row, image in zip(sample.rows, sample.images, strict=True):
        if row["dose"] == dose:
            columns.append(ImageColumn(names(row), [image, image[zoom], image - sample.reference]))
    grey = ColourScale("HU", low, high, "gray")
    figure, top_axes = image_grid(columns, [grey, grey, DIFFERENCE_SCALE], max_across=5)

    y, x = zoom
    top_axes[0].add_patch(Rectangle((x.start, y.start), x.stop - x.start, y.stop - y.start, fill=False, color=ORANGE))
    caption = (
        f"Subject {sample.info.subject}, slice {sample.info.slice}, {percent(dose)} dose, window [{low:g}, {high:g}] "
        "HU: the image, the boxed region, and the image minus the reference."
    )
    return Picture("comparison", caption, figure)


def score_plots(report: Report) -> Iterator[Picture]:
    """Score against dose, quality against time, and the regions of interest."""
    rows = main_rows(report.results.rows(SCORES))
    if rows.empty:
        return
    note = (
        f"Means over all scored slices of {rows.subject.nunique()} test subject(s). {scores_note(report.results, rows)}"
    )
    doses = sorted(rows.dose.unique())
    if len(doses) > 1:
        yield _score_against_dose(report, rows, doses, note)
    yield _time_and_regions(report, rows, pictured_dose(doses), note)


def psnr_against_detection(report: Report) -> Iterator[Picture]:
    """What each method gains in PSNR, against what it leaves of a faint lesion."""
    for scores in scores_by_dose(report):
        cost = lesion_cost(report, scores.dose)
        if cost is None:
            continue
        figure, (axes,) = panels(1, height_in=3.4)
        axes.axhline(1, color="0.7", linewidth=0.8)
        for label, entry in scores.entries.items():
            if found := cost.relative.get(label):
                psnr = mean_of(entry, PSNR.name)
                style = report.styles.point(label)
                axes.plot([psnr, psnr], [found.low, found.high], color=style["color"], linewidth=0.8)
                axes.plot(psnr, found.mean, **style)
        axes.set(xlabel=PSNR.title, ylabel=DETECTABILITY.title)
        add_legend(figure)
        caption = (
            f"PSNR against the detectability of {cost.lesion} at {percent(scores.dose)} dose, with 95% intervals. "
            "Below the line, a method hides lesions that its input showed."
        )
        yield Picture(f"psnr_against_detection_{dose_tag(scores.dose)}", caption, figure)


def _score_against_dose(report: Report, rows: pd.DataFrame, doses: list[float], note: str) -> Picture:
    figure, all_axes = panels(2)
    entries = report.names.entries(rows)
    for axes, metric in zip(all_axes, (PSNR, SSIM), strict=True):
        for label, entry in entries.items():
            means = {dose: mean_of(at_dose, metric.name) for dose, at_dose in by_dose(entry)}
            axes.plot(list(means), list(means.values()), **report.styles.line(label))
        dose_axis(axes, doses)
        axes.set_ylabel(metric.title)
    add_legend(figure)
    return Picture("score_against_dose", f"Score against dose. {note}", figure)


def _time_and_regions(report: Report, rows: pd.DataFrame, dose: float, note: str) -> Picture:
    entries = report.names.entries(rows[rows.dose == dose])
    figure, (time_axes, *region_axes) = panels(3, height_in=max(2.4, 0.16 * len(entries)))
    _plot_score_against_time(time_axes, entries, report.styles)
    for axes, region in zip(region_axes, REGIONS, strict=True):
        means = {label: mean_of(entry, f"{region}_{PSNR.name}") for label, entry in entries.items()}
        dot_plot(axes, means, report.styles, f"PSNR in the {region} region, dB", labelled=axes is region_axes[0])
    caption = (
        f"Quality against time, and scores in regions of interest (paper A, Figure 9), at {percent(dose)} dose. "
        f"The middle panel names the markers. {note}"
    )
    return Picture("time_and_regions", caption, figure)


def _plot_score_against_time(axes: Axes, entries: Entries, styles: Styles) -> None:
    for label, entry in entries.items():
        if label != INPUT_METHOD and entry.seconds.notna().any():
            milliseconds = max(1e3 * entry.seconds.median(), MIN_MILLISECONDS)
            axes.plot(milliseconds, mean_of(entry, PSNR.name), **styles.point(label))
    axes.set(xlabel="milliseconds an image", ylabel=PSNR.title, xscale="log" if axes.lines else "linear")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
