"""The section that scores the same images as other projects do."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from ctsim.support.files import dose_tag
from reports.render.table import Table
from reports.results.entries import percent, reference_note
from reports.results.metrics import prefixed
from reports.results.schema import PSNR
from reports.results.vocabulary import LDCT_BENCHMARK_CONVENTION, REDCNN_CONVENTION
from reports.sections.base import Report, Section
from reports.sections.common import summarise
from reports.sections.images import ImagesSection
from reports.sections.images.scores import DoseScores, scores_by_dose
from reports.sections.images.tables import RMSE, SHOWN_METRICS

CONVENTION_NOTES = {
    REDCNN_CONVENTION: "Clipped to [-160, 240] HU with a range of 400 and no shift; SSIM is zero-padded.",
    LDCT_BENCHMARK_CONVENTION: (
        "PSNR and SSIM in the abdomen, chest or head window, range 1; RMSE and VIF on HU + 1024 in [0, 2924]."
    ),
}
RAW_NOTE = "Each method's raw output is scored, with no noise put back."
BLENDED_NOTE = (
    "The release that made these results put back part of the removed noise first, which that project does not. "
    "Run it again before you quote this."
)


class ConventionsSection(Section):
    """A table for each dose and each convention that the protocol asked for."""

    name = "conventions"
    title = "Other projects' scoring"

    def tables(self, report: Report) -> Iterator[Table]:
        for scores in scores_by_dose(report):
            for convention in CONVENTION_NOTES:
                if f"{convention}_{PSNR.name}" not in scores.rows:
                    continue
                yield _convention_table(report, scores, convention)
                anatomies = scores.rows.anatomy.unique()
                if convention == LDCT_BENCHMARK_CONVENTION and len(anatomies) > 1:
                    for anatomy in sorted(anatomies):
                        yield _convention_table(report, scores, convention, anatomy)


def _convention_table(report: Report, scores: DoseScores, convention: str, anatomy: str | None = None) -> Table:
    metrics = prefixed(convention, [*SHOWN_METRICS, replace(RMSE, digits=2)])
    rows = scores.rows[scores.rows.anatomy == anatomy] if anatomy else scores.rows
    entries = {label: _as_one_subject(entry) for label, entry in report.names.entries(rows).items()}
    notes = [reference_note(report.results), CONVENTION_NOTES[convention], "Mean ± SD over slices."]
    scoring = report.record.protocol.scoring
    if scoring.crop != "none":
        notes.append(f"These are {scoring.crop}² crops, where that project scores whole slices.")
    if rows.keep.any():
        notes.append(RAW_NOTE if scoring.keep is not None else BLENDED_NOTE)
    name = f"{convention}_{dose_tag(scores.dose)}"
    title = f"Scored as {convention} does, at {percent(scores.dose)} dose"
    is_pooled = convention == LDCT_BENCHMARK_CONVENTION and rows.anatomy.nunique() > 1
    if anatomy:
        name += f"_{anatomy}"
        title += f": {anatomy}"
    elif is_pooled:
        title += ": all anatomies pooled"
        notes.append("That project reports each anatomy apart, so quote the tables that follow.")
    return Table(
        name,
        title,
        summarise(entries, metrics),
        notes,
        printed=not is_pooled,
        folded=is_pooled,
        dose=scores.dose,
        listed_with=ImagesSection.name,
    )


def _as_one_subject(entry: pd.DataFrame) -> pd.DataFrame:
    """Those projects average over slices, whichever subject's they are."""
    return entry.assign(subject="all", slice=entry.groupby(["subject", "slice"]).ngroup())
