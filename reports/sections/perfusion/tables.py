"""The tables that ``perfusion.csv`` gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from ctsim.support.files import dose_tag
from reports.render.table import Number, Row, Table
from reports.results.entries import (
    Entries,
    by_dose,
    data_note,
    is_ablation,
    main_rows,
    method_of,
    percent,
    subjects_note,
)
from reports.results.metrics import LESION_ERRORS, MAP_ERRORS, PEAK_LOSS
from reports.results.schema import PERFUSION, PSNR, SSIM, MetricInfo
from reports.results.vocabulary import (
    CONSTANT_MAP,
    INPUT_METHOD,
    MEASURED_AIF,
    NOISE_FREE,
    NORMAL_DOSE,
    TRUTH,
)
from reports.sections import reported
from reports.sections.base import Report
from reports.sections.common import (
    REPORTED_NOTE,
    add_reported,
    add_setup,
    failed_rows,
    spread_note,
    summarise,
)

STANDARDS = (NORMAL_DOSE, NOISE_FREE, CONSTANT_MAP)  # which are scored as methods are, but do not compete with them
REFERENCE_WORDS = {TRUTH: "the truth", NOISE_FREE: "the noise-free maps", NORMAL_DOSE: "the normal-dose maps"}
TRUTH_REMARKS = {
    TRUTH: (
        "The noise-free row is the deconvolution's own bias. It underestimates CBF, so noise, which raises CBF, can "
        "look like accuracy."
    ),
    NOISE_FREE: "The deconvolution's own bias cancels here, which leaves the error of the noise and the denoiser.",
}


@dataclass(frozen=True, eq=False)
class DoseErrors:
    """The perfusion rows of the run's own test at one dose.

    Attributes:
        rows: Against every reference, and with every arterial input.
        against_normal_dose: What paper B compares: each method, and the normal-dose scan itself.
        note: What the maps are of.
    """

    dose: float
    rows: pd.DataFrame
    against_normal_dose: Entries
    note: str

    @property
    def best_reference(self) -> str:
        """A phantom's truth, or else the normal-dose maps."""
        return TRUTH if (self.rows.reference == TRUTH).any() else NORMAL_DOSE


def errors_by_dose(report: Report) -> Iterator[DoseErrors]:
    """From the highest dose down."""
    analysis = report.record.protocol.perfusion.analysis
    for dose, rows in by_dose(main_rows(report.results.rows(PERFUSION))):
        noise_hu = rows[rows.method == NORMAL_DOSE].noise_hu.mean()
        note = (
            f"{subjects_note(report.results)} Maps by {analysis.method} after {analysis.smoothing_mm:g} mm of "
            f"smoothing, in tissue away from vessels. At normal dose a frame has {noise_hu:.1f} HU of noise. "
            f"{spread_note(rows)}"
        )
        as_in_paper = (
            (rows.reference == NORMAL_DOSE) & (rows.aif == MEASURED_AIF) & ~rows.method.isin([NOISE_FREE, CONSTANT_MAP])
        )
        yield DoseErrors(dose, rows, report.names.entries(rows[as_in_paper]), note)


def rows_against(rows: pd.DataFrame, reference: str) -> pd.DataFrame:
    """Every other scan's errors against one reference, with the measured arterial input."""
    return rows[(rows.reference == reference) & (rows.aif == MEASURED_AIF) & (rows.method != reference)]


def is_paper_ablation(entry: pd.DataFrame) -> bool:
    """Whether an entry belongs in paper B's ablation tables, and not in its others."""
    return method_of(entry) == reported.PAPER_B_METHOD and is_ablation(entry)


def method_tables(report: Report, errors: DoseErrors) -> Iterator[Table]:
    """Paper B's Tables 3 to 6."""
    methods = {
        label: entry
        for label, entry in errors.against_normal_dose.items()
        if label not in STANDARDS and not is_paper_ablation(entry)
    }
    normal_dose = {NORMAL_DOSE: errors.against_normal_dose[NORMAL_DOSE]}
    for layout in reported.PERFUSION_TABLES:
        entries = normal_dose | methods if layout.with_normal_dose else methods
        yield paper_table(report, errors, entries, layout)


def paper_table(
    report: Report,
    errors: DoseErrors,
    entries: Entries,
    layout: reported.PerfusionLayout,
    listed_with: str | None = None,
) -> Table:
    """Some entries in the layout of one of paper B's tables."""
    rows = summarise(entries, layout.metrics)
    if layout.by_fold:
        for row, entry in zip(rows, entries.values(), strict=True):
            row.update(_means_by_fold(entry, (PSNR, SSIM)))
    if layout.of_frames:
        notes = [data_note(report.results, perfusion=True), spread_note(entries[INPUT_METHOD])]
    else:
        notes = [errors.note]
    if report.record.protocol.reported == reported.PAPER_B:
        add_reported(rows, entries, layout.figures, comparable=False)  # its data is not public
        notes.append(REPORTED_NOTE)
    add_setup(rows, entries)
    return Table(
        f"perfusion_table{layout.number}_{dose_tag(errors.dose)}",
        f"{layout.title} at {percent(errors.dose)} dose (paper B, Table {layout.number})",
        rows + failed_rows(report.record),
        notes,
        printed=layout.printed,
        folded=layout.folded,
        dose=errors.dose,
        listed_with=listed_with,
    )


def _means_by_fold(entry: pd.DataFrame, metrics: Sequence[MetricInfo]) -> Row:
    """A cell for each metric and fold or, if there is one fold, for each metric and subject."""
    has_folds = entry.fold.nunique() > 1
    groups = entry.groupby("fold" if has_folds else "subject")
    cells: Row = {}
    for metric in metrics:
        for group, mean in groups[metric.name].mean().items():
            group_name = f"fold {int(group) + 1}" if has_folds else group
            cells[f"{metric.name.upper()}, {group_name}"] = Number(mean, metric.digits)
    return cells


def truth_tables(report: Report, errors: DoseErrors) -> Iterator[Table]:
    """The errors against a phantom's true and noise-free maps. For patients these tables have no rows."""
    for reference, remark in TRUTH_REMARKS.items():
        entries = report.names.entries(rows_against(errors.rows, reference))
        yield Table(
            f"perfusion_{reference}_{dose_tag(errors.dose)}",
            f"Errors against {REFERENCE_WORDS[reference]} at {percent(errors.dose)} dose",
            summarise(entries, MAP_ERRORS, unmarked=STANDARDS),
            [errors.note, remark],
            folded=reference == TRUTH,
            dose=errors.dose,
        )


def lesion_table(report: Report, errors: DoseErrors) -> Table:
    """The arterial peak, and the lesions against the truth or else against the normal-dose maps."""
    reference = errors.best_reference
    compared = errors.rows[(errors.rows.reference == reference) & (errors.rows.method != reference)]
    rows: list[Row] = []
    for aif, with_aif in compared.groupby("aif"):
        for row in summarise(report.names.entries(with_aif), (PEAK_LOSS, *LESION_ERRORS), unmarked=STANDARDS):
            rows.append({"Arterial input": aif, **row})

    analysis = report.record.protocol.perfusion.analysis
    averaging = f"{analysis.lesion_smoothing_mm:g} mm of smoothing"
    rule = (
        f"Against {REFERENCE_WORDS[reference]}. Lesions are found after {averaging}, in clusters of at least "
        f"{analysis.cluster_ml:g} mL: hypoperfusion is Tmax over {analysis.tmax_s:g} s, and core is the part with "
        f"CBF under {100 * analysis.core_share:g}% of normal tissue on the other side. The artery and vein are chosen "
        "once, at normal dose."
    )
    notes = [errors.note, rule]
    if reference == TRUTH:
        notes.append("The peak's loss includes partial volume, which the noise-free row shows alone.")
    return Table(
        f"perfusion_lesions_{dose_tag(errors.dose)}",
        f"Arterial peak and lesions at {percent(errors.dose)} dose",
        rows,
        notes,
        dose=errors.dose,
    )
