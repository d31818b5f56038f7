"""Which methods keep the stroke, through each estimator."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from ctsim.support.files import dose_tag
from reports.render.table import Table
from reports.results.entries import Entries, mean_of, percent, subjects_note
from reports.results.metrics import CBF_MAPE, CORE_DICE, LESION_ERRORS, MAP_ERRORS, SAME_DECISION, prefixed
from reports.results.schema import MetricInfo
from reports.results.vocabulary import BAYES_PREFIX, CONSTANT_MAP, NOISE_FREE, NORMAL_DOSE
from reports.sections.base import Report
from reports.sections.common import in_words, spread_note, summarise
from reports.sections.perfusion.tables import (
    REFERENCE_WORDS,
    STANDARDS,
    DoseErrors,
    rows_against,
)

MIN_CORE_DICE = 0.7  # for the core to count as kept


@dataclass(frozen=True)
class _Estimator:
    name: str
    prefix: str  # of its columns

    def column(self, metric: MetricInfo) -> MetricInfo:
        return replace(metric, name=self.prefix + metric.name, title=f"{metric.title}, {self.name}")

    def keeps_stroke(self, entry: pd.DataFrame) -> bool:
        keeps_core = not mean_of(entry, self.column(CORE_DICE).name) < MIN_CORE_DICE  # NaN if there is none to keep
        return keeps_core and bool(entry[self.column(SAME_DECISION).name].all())


BAYES = _Estimator(BAYES_PREFIX, f"{BAYES_PREFIX}_")


def _estimators(report: Report) -> list[_Estimator]:
    return [BAYES, _Estimator(report.record.protocol.perfusion.analysis.method, "")]


def has_both_estimators(errors: DoseErrors) -> bool:
    """Results from the first release have the SVD alone."""
    return BAYES.column(CORE_DICE).name in errors.rows


def _entries(report: Report, errors: DoseErrors, reference: str) -> Entries:
    return report.names.entries(rows_against(errors.rows, reference))


def stroke_sentence(report: Report, errors: DoseErrors) -> str:
    """The study's finding at one dose."""
    entries = _entries(report, errors, errors.best_reference)
    methods = {label: entry for label, entry in entries.items() if label not in STANDARDS}
    clauses = []
    for estimator in _estimators(report):
        keeping = [label for label, entry in methods.items() if estimator.keeps_stroke(entry)]
        losing = [label for label in methods if label not in keeping]
        if not keeping:
            who = "no method"
        elif not losing:
            who = "every method"
        elif len(losing) < len(keeping) / 2:
            who = f"all but {in_words(losing)}"
        else:
            who = in_words(keeping)
        clauses.append(f"through {estimator.name} by {who}")
    rule = f"the decision as in {REFERENCE_WORDS[errors.best_reference]} in {_series_words(errors)}"
    if next(iter(methods.values()))[BAYES.column(CORE_DICE).name].notna().any():
        kept = "the stroke's core and the mismatch decision are kept"
        rule = f"core Dice of at least {MIN_CORE_DICE:g}, and {rule}"
    else:
        kept = "the mismatch decision is kept"
        rule += "; none has a core"
    return f"At {percent(errors.dose)} dose {kept} {', and '.join(clauses)} ({rule})."


def _series_words(errors: DoseErrors) -> str:
    count = errors.rows.subject.nunique()
    return "the one series" if count == 1 else f"all {count} series"


def stroke_tables(report: Report, errors: DoseErrors) -> Iterator[Table]:
    """Both estimators side by side, and then all the errors through ``bayes``."""
    reference = errors.best_reference
    notes = [
        f"{subjects_note(report.results)} {spread_note(errors.rows)}",
        f"{CONSTANT_MAP} holds only the reference's own means: maps with more error than it say nothing. Dice is over "
        "the subjects that have the lesion.",
    ]
    metrics = [
        estimator.column(metric) for estimator in _estimators(report) for metric in (CORE_DICE, SAME_DECISION, CBF_MAPE)
    ]
    yield Table(
        f"perfusion_stroke_{dose_tag(errors.dose)}",
        f"The stroke through each estimator at {percent(errors.dose)} dose, against {REFERENCE_WORDS[reference]}",
        summarise(_entries(report, errors, reference), metrics, with_sd=False, unmarked=STANDARDS),
        [subjects_note(report.results), notes[1], "Same decision is the share of subjects whose mismatch is kept."],
        printed=True,
        dose=errors.dose,
    )
    columns = prefixed(BAYES_PREFIX, (*MAP_ERRORS, *LESION_ERRORS))
    for against in dict.fromkeys((reference, NOISE_FREE, NORMAL_DOSE)):
        yield Table(
            f"perfusion_bayes_{against}_{dose_tag(errors.dose)}",
            f"Errors through bayes against {REFERENCE_WORDS[against]} at {percent(errors.dose)} dose",
            summarise(_entries(report, errors, against), columns, unmarked=STANDARDS),
            notes,
            folded=True,
            dose=errors.dose,
        )
