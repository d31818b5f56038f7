"""The physics study's tables of low-contrast detection."""

from collections.abc import Iterator

import pandas as pd

from ctsim.support.files import dose_tag
from reports.render.table import Cell, Number, Row, Table
from reports.results.entries import Entries, main_rows, percent, physics_note
from reports.results.metrics import CHO, DETECTABILITY, OBSERVER_SCORES
from reports.results.schema import DETECTION
from reports.results.vocabulary import ANATOMY, INPUT_METHOD, WATER
from reports.sections.base import Report
from reports.sections.common import in_words
from reports.sections.images.ranking import paired_differences
from reports.sections.lesion_cost import BACKGROUND_WORDS, LesionCost, lesion_cost, verdict_rows
from reports.stats.ranking import rank

MIN_KEPT = 0.95  # of the input's d′, for a loss to be worth naming
# The columns of physics.csv that the main table shows where they exist. NPW and false lesions are the first release's.
D_PRIMES = {
    "uniform_cho": "CHO d′, uniform",
    "anatomy_cho": "CHO d′, anatomy",
    "uniform_npw": "NPW d′, uniform",
    "anatomy_npw": "NPW d′, anatomy",
}
SHARES = {"anatomy_contrast_kept": ("Contrast kept, %", 0), "anatomy_false_lesions": ("False lesions, %", 1)}
EQUIVALENT_DOSES = {"equivalent_dose": "Equivalent dose, %", "anatomy_equivalent_dose": "The same in anatomy, %"}
MAIN_NOTE = (
    "CHO is a channelised Hotelling observer at known sites. Brackets are 95% intervals. Contrast is measured in "
    "anatomy. Equivalent dose is the plain-FDK dose with the same CHO d′, in water unless it says otherwise; it and "
    "its interval stop at the simulated doses."
)
OBSERVERS_NOTE = (
    "The ideal linear observer knows the background and sees the input's three slices, so it is a ceiling for every "
    "row, but for sampling error. NPWE and the human-like observer fall far short of it, and a denoiser can help them. "
    "The human-like one's internal noise is not fitted to readers. AUC and the search, within 15 mm of the site, are "
    "the CHO's."
)


def detection_sentence(dose: float, cost: LesionCost) -> str:
    """Which methods hide lesions."""
    hiding = {label: found.mean for label, found in cost.relative.items() if found.high < 1 and found.mean < MIN_KEPT}
    opening = f"At {percent(dose)} dose"
    if not hiding:
        return f"{opening}, no method is shown to lose over {1 - MIN_KEPT:.0%} of the input's d′ for {cost.lesion}."
    named = in_words([f"{label} ({hiding[label]:.0%})" for label in sorted(hiding, key=hiding.__getitem__)])
    return f"{opening}, {cost.lesion} is harder to see than in the input after {named}, by the share of d′ left."


def detection_tables(report: Report, dose: float, entries: Entries) -> Iterator[Table]:
    """The first task's main figures, then every observer, every task and every pair. ``entries`` are of physics.csv."""
    note = physics_note(report.results)
    cost = lesion_cost(report, dose)
    tag = dose_tag(dose)
    at_dose = f"at {percent(dose)} dose"
    rows = main_rows(report.results.rows(DETECTION))
    rows = rows[rows.dose == dose]
    notes = [note, MAIN_NOTE]
    if cost:
        notes += [cost.note, _groups_note(verdict_rows(report, dose))]
    main = [_main_row(label, entry, cost) for label, entry in entries.items()]
    yield Table(f"physics_detection_{tag}", f"Low-contrast detection {at_dose}", main, notes, printed=True, dose=dose)
    if cost is None:
        return
    yield Table(
        f"physics_observers_{tag}",
        f"Every observer, for the {rows.task.iloc[0]} lesion {at_dose}",
        list(_observer_rows(report, rows[rows.task == rows.task.iloc[0]])),
        [note, OBSERVERS_NOTE],
        dose=dose,
    )
    yield Table(
        f"physics_tasks_{tag}",
        f"CHO d′ for every lesion {at_dose}",
        list(_task_rows(report, rows)),
        [note, "Lesions are spheres, so a small one fills only a part of its slice. Means over the groups of sites."],
        folded=True,
        dose=dose,
    )
    ranking = rank(report.names.entries(verdict_rows(report, dose)), DETECTABILITY, report.record)
    yield paired_differences(f"physics_pairs_{tag}", "Paired differences in detection", dose, ranking, cost.note)


def _groups_note(rows: pd.DataFrame) -> str:
    return (
        f"Its sites lie in {rows.subject.nunique()} groups: bodies, or slices if there are under three subjects. "
        "Intervals are over the groups, and each is scored by an observer trained on the others."
    )


def _main_row(label: str, entry: pd.DataFrame, cost: LesionCost | None) -> Row:
    row: Row = {"Method": label}
    if cost:
        row[DETECTABILITY.title] = cost.cell(label)
    for column, heading in D_PRIMES.items():
        if column in entry:
            row[heading] = _with_interval(entry, column)
    for column, (heading, digits) in SHARES.items():
        if column in entry:
            row[heading] = Number(100 * entry[column].mean(), digits)
    for column, heading in EQUIVALENT_DOSES.items():
        if column in entry:
            row[heading] = _equivalent_dose(entry, column)
    return row


def _by_background(report: Report, rows: pd.DataFrame) -> Iterator[tuple[str, Entries]]:
    for background in (ANATOMY, WATER):
        if entries := report.names.entries(rows[rows.background == background]):
            yield BACKGROUND_WORDS[background], entries


def _observer_rows(report: Report, rows: pd.DataFrame) -> Iterator[Row]:
    for background, entries in _by_background(report, rows):
        ceiling = Number(entries[INPUT_METHOD].ideal.mean())
        for label, entry in entries.items():
            scores = {metric.title: Number(entry[metric.name].mean(), metric.digits) for metric in OBSERVER_SCORES}
            yield {"Background": background, "Method": label, "Ideal d′ on the input": ceiling, **scores}


def _task_rows(report: Report, rows: pd.DataFrame) -> Iterator[Row]:
    def means(entry: pd.DataFrame, column: str) -> Row:
        return {task: Number(mean) for task, mean in entry.groupby("task", sort=False)[column].mean().items()}

    for background, entries in _by_background(report, rows):
        yield {"Background": background, "Method": "ideal, on the input", **means(entries[INPUT_METHOD], "ideal")}
        for label, entry in entries.items():
            yield {"Background": background, "Method": label, **means(entry, CHO.name)}


def _with_interval(entry: pd.DataFrame, column: str, scale: float = 1, digits: int = 2) -> Number:
    """With several training seeds, the interval spans all of theirs."""
    low = scale * entry[f"{column}_low"].min()
    high = scale * entry[f"{column}_high"].max()
    return Number(scale * entry[column].mean(), digits, interval=(low, high))


def _equivalent_dose(entry: pd.DataFrame, column: str) -> Cell:
    """The dose in percent or, if it lies outside the simulated doses for any seed, the limit that it passes."""
    note = entry[f"{column}_note"].max()
    if not note:
        return _with_interval(entry, column, scale=100, digits=1)
    side, limit = read_equivalent_dose_note(note)
    return f"{side} {limit * 100:g}"


def read_equivalent_dose_note(note: str) -> tuple[str, float]:
    """The side and the dose in the column ``equivalent_dose_note`` of ``physics.csv``.

    >>> read_equivalent_dose_note("below 0.05")
    ('below', 0.05)
    """
    side, _, limit = note.partition(" ")
    return side, float(limit)
