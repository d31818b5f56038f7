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


class ConventionsSection(Section):
    """A table for each dose and each convention that the protocol asked for."""

    name = "conventions"
    title = "Other projects' scoring"

    def tables(self, report: Report) -> Iterator[Table]:
        for scores in scores_by_dose(report):
            for convention in CONVENTION_NOTES:
                if f"{convention}_{PSNR.name}" in scores.rows:
                    yield _convention_table(report, scores, convention)


def _convention_table(report: Report, scores: DoseScores, convention: str) -> Table:
    metrics = prefixed(convention, [*SHOWN_METRICS, replace(RMSE, digits=2)])
    entries = {label: _as_one_subject(entry) for label, entry in scores.entries.items()}
    notes = [reference_note(report.results), CONVENTION_NOTES[convention], "Mean ± SD over slices."]
    crop = report.record.protocol.scoring.crop
    if crop != "none":
        notes.append(f"These are {crop}² crops, where that project scores whole slices.")
    return Table(
        f"{convention}_{dose_tag(scores.dose)}",
        f"Scored as {convention} does, at {percent(scores.dose)} dose",
        summarise(entries, metrics),
        notes,
        printed=True,
        dose=scores.dose,
        listed_with=ImagesSection.name,
    )


def _as_one_subject(entry: pd.DataFrame) -> pd.DataFrame:
    """Those projects average over slices, whichever subject's they are."""
    return entry.assign(subject="all", slice=entry.groupby(["subject", "slice"]).ngroup())
