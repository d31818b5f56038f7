"""The section that sets a method beside its ablations."""

import re
from collections.abc import Iterator

from ctsim.support.files import dose_tag
from reports.render.table import Number, Row, Table
from reports.results.entries import Entries, is_ablation, method_of, percent
from reports.results.record import RunRecord
from reports.results.schema import PSNR
from reports.results.vocabulary import ABLATION_STUDY, INPUT_METHOD
from reports.sections import reported
from reports.sections.base import Report, Section
from reports.sections.common import REPORTED_NOTE, add_reported, add_setup, is_comparable, spread_note, summarise
from reports.sections.images import ImagesSection
from reports.sections.images.scores import DoseScores, scores_by_dose
from reports.sections.perfusion import PerfusionSection
from reports.sections.perfusion.tables import errors_by_dose, is_paper_ablation, paper_table
from reports.stats.ranking import rank

CHANGE_NOTE = (
    "The change is from the full method, with its 95% interval; p carries Holm's correction over the variants."
)


class AblationSection(Section):
    """The two papers' ablation tables for their own methods, and a plain table for any other method."""

    name = ABLATION_STUDY
    title = "Ablations"

    def tables(self, report: Report) -> Iterator[Table]:
        if self.name in report.record.studies:
            for scores in scores_by_dose(report):
                yield from _paper_a_tables(report.record, scores)
                yield from _plain_tables(report.record, scores)
        yield from _paper_b_tables(report)


def _beside_input(entries: Entries, method: str) -> Entries:
    """The entries of the input and of one method."""
    return {label: entry for label, entry in entries.items() if method_of(entry) in (INPUT_METHOD, method)}


def _paper_a_tables(record: RunRecord, scores: DoseScores) -> Iterator[Table]:
    entries = _beside_input(scores.entries, reported.PAPER_A_METHOD)
    if len(entries) <= 2:  # only the input and the whole method
        return
    figures = reported.MAYO_ABLATIONS
    rows = summarise(entries, figures.columns)
    notes = [scores.note, spread_note(scores.input_rows)]
    if record.protocol.reported == reported.PAPER_A:
        add_reported(rows, entries, figures, is_comparable(record, entries, figures))
        notes.append(REPORTED_NOTE)
    add_setup(rows, entries)
    yield Table(
        f"table4_{dose_tag(scores.dose)}",
        f"DFCNN's ablations at {percent(scores.dose)} dose (paper A, Table 4)",
        rows,
        notes,
        printed=True,
        dose=scores.dose,
        listed_with=ImagesSection.name,
    )


def _paper_b_tables(report: Report) -> Iterator[Table]:
    for errors in errors_by_dose(report):
        entries = _beside_input(errors.against_normal_dose, reported.PAPER_B_METHOD)
        if any(map(is_paper_ablation, entries.values())):
            for layout in reported.PERFUSION_ABLATION_TABLES:
                yield paper_table(report, errors, entries, layout, listed_with=PerfusionSection.name)


def _plain_tables(record: RunRecord, scores: DoseScores) -> Iterator[Table]:
    ablated = dict.fromkeys(method_of(entry) for entry in scores.entries.values() if is_ablation(entry))
    for method in ablated:
        if method in (reported.PAPER_A_METHOD, reported.PAPER_B_METHOD):
            continue
        entries = _beside_input(scores.entries, method)
        rows = summarise(entries, [*reported.SSIM_AND_PSNR, *record.metrics])
        _add_changes(rows, entries, method, record)
        add_setup(rows, entries)
        in_file_name = re.sub(r"[^\w-]", "-", method)
        yield Table(
            f"ablation_{in_file_name}_{dose_tag(scores.dose)}",
            f"{method}'s ablations at {percent(scores.dose)} dose",
            rows,
            [scores.note, spread_note(scores.input_rows), CHANGE_NOTE],
            printed=True,
            dose=scores.dose,
            listed_with=ImagesSection.name,
        )


def _add_changes(rows: list[Row], entries: Entries, method: str, record: RunRecord) -> None:
    """Add each variant's paired difference in PSNR from the full method that was fitted as it was."""
    row_of = dict(zip(entries, rows, strict=True))
    own = {label: entry for label, entry in entries.items() if method_of(entry) == method}
    for full in (label for label, entry in own.items() if not entry.variant.iloc[0]):
        alike = {
            label: entry for label, entry in own.items() if entry.train_dose.iloc[0] == own[full].train_dose.iloc[0]
        }
        ranking = rank(alike, PSNR, record.model_copy(update={"newcomer": full}))
        for label in alike.keys() - {full}:
            change = ranking.gain(label, full)
            pair = ranking.pairs.get((label, full)) or ranking.pairs[full, label]
            row_of[label]["Change in PSNR, dB"] = Number(change.mean, interval=(change.low, change.high), signed=True)
            row_of[label]["p, corrected"] = Number(pair.corrected_p, 4)
