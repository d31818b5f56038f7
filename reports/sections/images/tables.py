"""Tables of image scores: paper A's Tables 1, 3 and 5, the lung window, and regions of interest."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ctsim.support.files import dose_tag
from reports.render.table import MetricHeading, Number, Row, Table
from reports.results.entries import mean_of, percent, reference_note
from reports.results.metrics import DETECTABILITY, REGIONS, RMSE, prefixed
from reports.results.schema import COSTS, IMAGE_METRICS, PSNR
from reports.results.vocabulary import SHARED_NOISE_REFERENCE
from reports.sections import reported
from reports.sections.base import Report
from reports.sections.common import (
    REPORTED_NOTE,
    add_reported,
    add_setup,
    failed_rows,
    is_comparable,
    spread_note,
    summarise,
)
from reports.sections.images.scores import DoseScores
from reports.sections.lesion_cost import lesion_cost

SHOWN_METRICS = tuple(dict.fromkeys([*reported.MAYO.columns, *IMAGE_METRICS]))  # in paper A's order


def quality_table(report: Report, scores: DoseScores) -> Table:
    """Paper A's Table 1, with what each method does to a faint lesion, and any metrics that the user added."""
    record = report.record
    entries = scores.entries
    rows = summarise(entries, [*SHOWN_METRICS, *record.metrics, RMSE])
    for row, entry in zip(rows, entries.values(), strict=True):
        row["Bias, HU"] = Number(mean_of(entry, "bias"), 1, signed=True)
        if record.data.reference == SHARED_NOISE_REFERENCE or scores.rows.keep.any():
            row["Keep"] = Number(entry.keep.mean())
    notes = [
        scores.note,
        spread_note(scores.rows),
        "RMSE and bias are unclipped, inside the body. Mpx is the training budget in millions of pixels, "
        "and GMAC the billions of multiply-adds for a 512² slice.",
    ]
    if cost := lesion_cost(report, scores.dose):
        after_psnr = list(rows[0]).index(MetricHeading(PSNR)) + 1
        for number, label in enumerate(entries):
            cells = list(rows[number].items())
            cells.insert(after_psnr, (DETECTABILITY.title, cost.cell(label)))
            rows[number] = dict(cells)
        notes.append(cost.note)
    if record.protocol.reported == reported.PAPER_A and scores.dose == reported.MAYO_DOSE:
        add_reported(rows, entries, reported.MAYO, is_comparable(record, entries, reported.MAYO))
        notes.append(REPORTED_NOTE)
    add_setup(rows, entries)
    return Table(
        f"table1_{dose_tag(scores.dose)}",
        f"Image quality at {percent(scores.dose)} dose (paper A, Table 1)",
        rows + failed_rows(record),
        notes,
        printed=True,
        dose=scores.dose,
    )


def lung_tables(report: Report, scores: DoseScores) -> Iterator[Table]:
    """Scores in the lung window, if there are chest slices."""
    if "lung_psnr" not in scores.input_rows:
        return
    chest_rows = scores.input_rows.dropna(subset="lung_psnr")
    if chest_rows.empty:
        return
    low, high = report.record.protocol.scoring.lung_window
    notes = [
        reference_note(report.results),
        f"Chest slices only, in the window [{low:g}, {high:g}] HU, range {high - low:g} HU.",
        spread_note(chest_rows),
    ]
    yield Table(
        f"lung_{dose_tag(scores.dose)}",
        f"Lung window at {percent(scores.dose)} dose",
        summarise(scores.entries, prefixed("lung", reported.SSIM_AND_PSNR)),
        notes,
        folded=True,
        dose=scores.dose,
    )


def regions_table(scores: DoseScores) -> Table:
    """The numbers of paper A's Figure 9."""
    metrics = []
    for region in REGIONS:
        for metric in prefixed(region, reported.SSIM_AND_PSNR):
            metrics.append(replace(metric, title=f"{region.title()} {metric.title}"))
    about = "Each slice has two 48-pixel regions, chosen from the reference: the most detailed and the most uniform."
    return Table(
        f"regions_{dose_tag(scores.dose)}",
        f"Regions of interest at {percent(scores.dose)} dose (paper A, Figure 9)",
        summarise(scores.entries, metrics),
        [scores.note, about],
        folded=True,
        dose=scores.dose,
    )


def dose_table(report: Report, doses: list[DoseScores]) -> Table:
    """Paper A's Table 3."""
    notes = [doses[0].note, "Means over subjects."]
    figures = {}
    if report.record.protocol.reported == reported.PAPER_A:
        figures = reported.PIGLET
        notes.append(f"{REPORTED_NOTE} The paper trained on Piglet at 50%.")
    comparable = all(
        is_comparable(report.record, scores.entries, figures[scores.dose]) for scores in doses if scores.dose in figures
    )
    rows: list[Row] = []
    for scores in doses:
        at_dose = summarise(scores.entries, SHOWN_METRICS, with_sd=False)
        if scores.dose in figures:
            add_reported(at_dose, scores.entries, figures[scores.dose], comparable)
        add_setup(at_dose, scores.entries)
        rows += [{"Dose": percent(scores.dose), **row} for row in at_dose]
    title = "Every dose and method (paper A, Table 3)"
    return Table("table3", title, rows, notes, folded=not report.names.shows_train_dose)


def cost_table(report: Report) -> Table:
    """Paper A's Table 5."""
    record = report.record
    rows = [_cost_row(report, cost) for _, cost in report.results.rows(COSTS).iterrows()]
    if record.device == "cuda":
        hardware = "a GPU"
    else:
        hardware = f"{record.machine.threads_per_job} thread(s) of {record.machine.processor}"
    note = (
        f"For one 512² slice, on {hardware}, beside other jobs. GMAC counts convolutions and matrix products, in "
        "billions of multiply-accumulates; memory counts live tensors."
    )
    return Table("table5", "Size and cost of the networks (paper A, Table 5)", rows, [note], folded=True)


def _cost_row(report: Report, cost: pd.Series) -> Row:
    reported_size = reported_seconds = float("nan")
    if report.record.protocol.reported == reported.PAPER_A and cost.method in reported.COSTS and not cost.variant:
        reported_size, reported_seconds = reported.COSTS[cost.method]
    return {
        "Method": report.names(cost),
        "Width": _width_words(cost.width, cost.full_width),
        "Parameters, M": Number(cost.parameters / 1e6, 3),
        "GMAC": Number(cost.gmac, 1),
        "Seconds": Number(cost.seconds, 3),
        "Peak memory, MB": Number(cost.peak_mb, 0),
        "Parameters, M (reported)": Number(reported_size),
        "Seconds (reported, not comparable)": Number(reported_seconds, 3),
    }


def _width_words(width: float, full_width: float) -> str:
    if pd.isna(width):
        return ""
    if pd.isna(full_width):
        return f"{width:.0f}"
    return f"{width:.0f} of {full_width:.0f}"
