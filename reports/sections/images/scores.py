"""The rows of ``scores.csv`` that tables are made of."""

from dataclasses import dataclass

import pandas as pd

from reports.results.entries import Entries, by_dose, data_note, main_rows
from reports.results.format import Results
from reports.results.schema import SCORES
from reports.results.vocabulary import INPUT_METHOD, PERFUSION_STUDY
from reports.sections.base import Report


@dataclass(frozen=True, eq=False)
class DoseScores:
    """The scores of the run's own test at one dose, and a ``note`` on what they are of."""

    dose: float
    rows: pd.DataFrame
    entries: Entries
    note: str

    @property
    def input_rows(self) -> pd.DataFrame:
        """The scores of the untouched input."""
        return self.entries[INPUT_METHOD]


def scores_by_dose(report: Report) -> list[DoseScores]:
    """From the highest dose down. Perfusion frames count only if there are no still images."""
    rows = main_rows(report.results.rows(SCORES))
    if rows.empty:
        return []
    note = scores_note(report.results, rows)
    if not _are_frames(rows):
        rows = rows[rows.study != PERFUSION_STUDY]
    return [DoseScores(dose, at_dose, report.names.entries(at_dose), note) for dose, at_dose in by_dose(rows)]


def scores_note(results: Results, rows: pd.DataFrame) -> str:
    """What some rows of ``scores.csv`` are of."""
    return data_note(results, perfusion=_are_frames(rows))


def _are_frames(rows: pd.DataFrame) -> bool:
    return bool((rows.study == PERFUSION_STUDY).all())
