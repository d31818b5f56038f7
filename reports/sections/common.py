"""What the sections' tables share."""

from collections.abc import Collection, Sequence

import pandas as pd

from reports.render.table import MetricHeading, Number, Row, mark_best
from reports.results.entries import Entries, mean_and_sd, mean_of, method_of, setup, variant_of
from reports.results.record import RunRecord
from reports.results.schema import PSNR, MetricInfo
from reports.results.vocabulary import INPUT_METHOD
from reports.sections.reported import Figures

SAME_INPUT_DB = 0.2
MAX_CAUSE_LENGTH = 90  # characters of a failure's cause in a table
REPORTED_NOTE = (
    "Reported columns are the paper's own figures. They are marked not comparable unless the data set is the "
    f"same and the ldct rows agree within {SAME_INPUT_DB} dB."
)


def summarise(
    entries: Entries, metrics: Sequence[MetricInfo], with_sd: bool = True, unmarked: Collection[str] = ()
) -> list[Row]:
    """A row of means over subjects for each entry, with the best marked among all but the ``unmarked`` labels."""
    rows: dict[str, Row] = {label: {"Method": label} for label in entries}
    competing = [row for label, row in rows.items() if label not in unmarked]
    for metric in metrics:
        heading = MetricHeading(metric)
        for label, entry in entries.items():
            if metric.name in entry:
                mean, sd = mean_and_sd(entry, metric.name)
                rows[label][heading] = Number(mean, metric.digits, sd) if with_sd else Number(mean, metric.digits)
        if metric.higher_is_better is not None:
            mark_best(competing, heading, metric.higher_is_better)
    return list(rows.values())


def add_setup(rows: list[Row], entries: Entries) -> None:
    """Add to each entry's row how it was trained and what it saw."""
    for row, entry in zip(rows, entries.values(), strict=True):
        row["Setup"] = setup(entry)


def add_reported(rows: list[Row], entries: Entries, figures: Figures, comparable: bool) -> None:
    """Add a paper's figures to each entry's row, in columns that say so."""
    remark = "reported" if comparable else "reported, not comparable"
    for row, entry in zip(rows, entries.values(), strict=True):
        for column, value in figures.of(method_of(entry), variant_of(entry)):
            row[f"{column.title} ({remark})"] = Number(value, column.digits)


def is_comparable(record: RunRecord, entries: Entries, figures: Figures) -> bool:
    """Whether our untouched input is the paper's data set, and scores as theirs did."""
    if record.data.layout != figures.layout:
        return False
    theirs = dict(figures.of(INPUT_METHOD))[PSNR]
    return abs(mean_of(entries[INPUT_METHOD], PSNR.name) - theirs) < SAME_INPUT_DB


def spread_note(rows: pd.DataFrame) -> str:
    """What the means and deviations are over."""
    subjects = rows.subject.nunique()
    return f"Mean ± SD over {subjects} subjects." if subjects > 1 else "Mean ± SD over the slices of one subject."


def failed_rows(record: RunRecord) -> list[Row]:
    """A row for each method that has no scores."""
    return [{"Method": title, "Setup": f"FAILED: {cause[:MAX_CAUSE_LENGTH]}"} for title, cause in record.failed.items()]


def in_words(names: Sequence[str]) -> str:
    """Names as a sentence lists them.

    >>> in_words(["a", "b", "c"])
    'a, b and c'
    """
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
