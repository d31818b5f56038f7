"""The section on noise, resolution and low-contrast detection."""

import re
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from ctsim.support.files import dose_tag
from reports.render.style import Picture, Styles, add_legend, panels
from reports.render.table import Number, Row, Table
from reports.results.entries import Entries, by_dose, main_rows, percent, physics_note, setup
from reports.results.schema import CURVES, PHYSICS
from reports.results.vocabulary import PHYSICS_STUDY
from reports.sections.base import Experiment, Report, Section
from reports.sections.detection import detection_sentence, detection_tables
from reports.sections.lesion_cost import lesion_cost
from reports.sections.methods import still_image_experiment

TTF50_COLUMN = re.compile(r"ttf50_(?P<contrast>.+)hu")
CURVE_TITLES = {"nps": "noise power in water, HU² mm²", "ttf 25": "transfer at 25 HU", "ttf 300": "transfer at 300 HU"}
TEXTURE_NOTE = (
    "Bias and noise are in water. f50 is the frequency in 1/mm at which a disc's edge keeps half its contrast."
)


class PhysicsSection(Section):
    """For each dose, a table of noise and resolution, a table of detection, and a figure of both."""

    name = PHYSICS_STUDY
    title = "Physics"

    def tables(self, report: Report) -> Iterator[Table]:
        note = physics_note(report.results)
        for dose, entries in _entries_by_dose(report):
            yield Table(
                f"physics_texture_{dose_tag(dose)}",
                f"Noise and resolution at {percent(dose)} dose",
                [_texture_row(label, entry) for label, entry in entries.items()],
                [note, TEXTURE_NOTE],
                printed=True,
                dose=dose,
            )
            yield from detection_tables(report, dose, entries)

    def answers(self, report: Report) -> Iterator[str]:
        for dose, _ in _entries_by_dose(report):
            if cost := lesion_cost(report, dose):
                yield detection_sentence(dose, cost)

    def methods_sentences(self, report: Report) -> Iterator[str]:
        for dose, _ in _entries_by_dose(report):
            if cost := lesion_cost(report, dose):
                yield (
                    f"The detectability of {cost.lesion}, a sphere at a known site, was measured by a Hotelling "
                    "observer with ten Laguerre-Gauss channels, trained and tested on separate sites."
                )
                return

    def figures(self, report: Report) -> Iterator[Picture]:
        for dose, entries in _entries_by_dose(report):
            figure, (*curve_axes, detection_axes) = panels(2, 2, height_in=4.6)
            _plot_curves(curve_axes, report, dose)
            _plot_detectability(detection_axes, entries, report.styles)
            add_legend(figure)
            caption = (
                "Noise, resolution and detectability in a 290 mm water cylinder: one 3 mm slice at "
                f"{percent(dose)} dose, with no window."
            )
            yield Picture(f"physics_{dose_tag(dose)}", caption, figure)

    def experiment(self, report: Report) -> Experiment | None:
        if report.record.studies != [self.name]:
            return None
        return replace(
            still_image_experiment(report),
            note=physics_note(report.results),
            test_objects="a simulated water cylinder, and lesions put into anatomy",
        )


def _entries_by_dose(report: Report) -> Iterator[tuple[float, Entries]]:
    for dose, rows in by_dose(main_rows(report.results.rows(PHYSICS))):
        yield dose, report.names.entries(rows)


def _texture_row(label: str, entry: pd.DataFrame) -> Row:
    means = entry.mean(numeric_only=True)
    row: Row = {
        "Method": label,
        "Bias, HU": Number(means.bias_hu, signed=True),
        "Noise, HU": Number(means.noise_hu, 1),
        "Mean frequency, 1/mm": Number(means.nps_mean_per_mm, 3),
        "Its shift, %": Number(means.nps_shift_percent, 0, signed=True),
    }
    for column in entry.columns:
        match = TTF50_COLUMN.fullmatch(column)
        if match:
            row[f"f50 at {match['contrast']} HU"] = Number(means[column], 3)
    row["Setup"] = setup(entry)
    return row


def _plot_curves(all_axes: list[Axes], report: Report, dose: float) -> None:
    points = main_rows(report.results.rows(CURVES))
    for axes, (curve, title) in zip(all_axes, CURVE_TITLES.items(), strict=True):
        entries = report.names.entries(points[(points.dose == dose) & (points.curve == curve)])
        for label, entry in entries.items():
            axes.plot(entry.groupby("per_mm").value.mean(), **report.styles.line(label), markevery=6)
        axes.set(xlabel="frequency, 1/mm", ylabel=title)
    noise_axes = all_axes[0]
    noise_axes.set(yscale="log", ylim=(0.1, None))
    noise_axes.yaxis.set_major_formatter("{x:g}")
    noise_axes.minorticks_off()


def _plot_detectability(axes: Axes, entries: Entries, styles: Styles) -> None:
    for position, (label, entry) in enumerate(entries.items()):
        style = styles.line(label)
        interval = [entry.uniform_cho_low.min(), entry.uniform_cho_high.max()]
        axes.plot([position, position], interval, color=style["color"])
        axes.plot(position, entry.uniform_cho.mean(), **style)
    axes.set(xticks=[], ylabel="CHO d′ in water, 95% interval")
