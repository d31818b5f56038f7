"""What each method does to a faint lesion: the figure that stands beside every verdict."""

from dataclasses import dataclass

import pandas as pd

from reports.render.table import Number
from reports.results.entries import by_subject, main_rows
from reports.results.metrics import DETECTABILITY
from reports.results.schema import DETECTION
from reports.results.vocabulary import ANATOMY, INPUT_METHOD, WATER
from reports.sections.base import Report
from reports.stats.estimates import Estimate, estimate
from reports.stats.ranking import seed_variance

BACKGROUND_WORDS = {ANATOMY: "anatomy", WATER: "water"}


@dataclass(frozen=True)
class LesionCost:
    """Each entry's d′ over the input's, for the protocol's first task.

    Attributes:
        lesion: The task in words.
    """

    relative: dict[str, Estimate]
    lesion: str

    @property
    def note(self) -> str:
        """What the column means."""
        return f"{DETECTABILITY.title} is for {self.lesion}, with its 95% interval; under 1, lesions are harder to see."

    def cell(self, label: str) -> Number | str:
        """An entry's figure with its interval, if it was measured."""
        if label not in self.relative:
            return ""
        found = self.relative[label]
        if label == INPUT_METHOD:
            return Number(found.mean, DETECTABILITY.digits)
        return Number(found.mean, DETECTABILITY.digits, interval=(found.low, found.high))

    def words(self, label: str) -> str:
        """The same for a sentence."""
        found = self.relative[label]
        interval = f" ({found.low:.0%} to {found.high:.0%})" if pd.notna(found.low) else ""
        return f"{found.mean:.0%}{interval}"


def verdict_rows(report: Report, dose: float) -> pd.DataFrame:
    """The first task's rows in anatomy, or in water if the scans had no room for lesions."""
    rows = main_rows(report.results.rows(DETECTION))
    rows = rows[rows.dose == dose]
    if rows.empty:
        return rows
    background = ANATOMY if (rows.background == ANATOMY).any() else WATER
    return rows[(rows.background == background) & (rows.task == rows.task.iloc[0])]


def lesion_cost(report: Report, dose: float) -> LesionCost | None:
    """None if the physics study did not run at this dose."""
    rows = verdict_rows(report, dose)
    if rows.empty or rows[DETECTABILITY.name].isna().all():
        return None
    relative = {}
    for label, entry in report.names.entries(rows).items():
        values = by_subject(entry, DETECTABILITY.name).to_numpy()
        relative[label] = estimate(values, seed_variance=seed_variance(entry, DETECTABILITY, report.record))
    first = rows.iloc[0]
    return LesionCost(relative, f"a {first.task} lesion in {BACKGROUND_WORDS[first.background]}")
