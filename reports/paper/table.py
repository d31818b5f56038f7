"""``python -m reports table``."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ctsim.support.errors import InputError
from reports.paper.choices import chosen_doses, chosen_labels, new_names
from reports.render.table import MetricHeading, Number, Row, Table, mark_best
from reports.results.entries import Entries, mean_and_sd, percent, unlike_terms
from reports.results.format import Results
from reports.results.metrics import find_criterion
from reports.results.record import RunRecord
from reports.results.schema import PSNR, SSIM, MetricInfo
from reports.results.vocabulary import T_TEST, TEST_WORDS
from reports.sections.base import Report
from reports.sections.common import spread_note
from reports.sections.images.ranking import entries_for
from reports.sections.images.scores import scores_by_dose
from reports.stats.estimates import SIGNIFICANCE
from reports.stats.ranking import Verdict, rank

SIGNIFICANT = "*"
UNLIKE_TERMS = "†"
LATEX_LABEL = re.compile(r"[A-Za-z0-9:._-]+")


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    """The command's options."""

    methods: Sequence[str] = ()
    metrics: Sequence[str] = ()
    doses: Sequence[float] = ()
    against: str | None = None
    test: str | None = None
    rename: Sequence[str] = ()
    caption: str | None = None


def paper_table(results: Results, request: TableRequest) -> Table:
    """A row for each method, and a column for each metric at each dose."""
    report = Report(results)
    record = report.record.model_copy(update={"newcomer": request.against, "test": request.test or report.record.test})
    at_dose = {scores.dose: scores for scores in scores_by_dose(report)}
    if not at_dose:
        raise InputError("the results hold no scores of images")
    doses = chosen_doses(request.doses, at_dose)
    known = dict.fromkeys(label for dose in doses for label in at_dose[dose].entries)
    labels = chosen_labels(request.methods, known)
    if request.against and request.against not in labels:
        labels += chosen_labels([request.against], known)
    columns = request.metrics or [PSNR.name, SSIM.name]
    criteria = [find_criterion(column, record.metrics, needs_direction=False) for column in dict.fromkeys(columns)]
    names = new_names(request.rename, [*known, *columns])

    rows: dict[str, Row] = {label: {"Method": names.get(label, label)} for label in labels}
    notes = []
    is_tested = False
    for dose in doses:
        for criterion in criteria:
            metric = criterion.metric
            every, note = entries_for(criterion, report, at_dose[dose])
            entries = {label: every[label] for label in labels if label in every and metric.name in every[label]}
            entries = {label: entry for label, entry in entries.items() if entry[metric.name].notna().any()}
            if not entries:
                raise InputError(f"these methods have no values of {metric.name} at {percent(dose)} dose")
            title = names.get(metric.name, metric.title) + (f" at {percent(dose)}" if len(doses) > 1 else "")
            heading = MetricHeading(replace(metric, title=title))
            if heading in rows[next(iter(entries))]:
                raise InputError(f"two columns are headed {title!r}")
            is_tested |= _fill_column(rows, heading, entries, record)
            notes += [note, spread_note(next(iter(entries.values())).dropna(subset=metric.name))]
    if request.against:
        notes.append(_test_note(names.get(request.against, request.against), record, is_tested))
        notes += _mark_unlike_terms(rows, at_dose[doses[0]].entries, request.against)
    title = request.caption or f"Scores at {', '.join(map(percent, doses))} dose"
    return Table("paper", title, list(rows.values()), list(dict.fromkeys(notes)))


def _fill_column(rows: dict[str, Row], heading: MetricHeading, entries: Entries, record: RunRecord) -> bool:
    """Returns whether the entries could be tested against the record's newcomer."""
    metric = heading.metric
    differing, is_tested = _differing(entries, metric, record)
    for label, entry in entries.items():
        mean, sd = mean_and_sd(entry, metric.name)
        rows[label][heading] = Number(mean, metric.digits, sd, sign=SIGNIFICANT if label in differing else "")
    if metric.higher_is_better is not None:
        mark_best(list(rows.values()), heading, metric.higher_is_better)
    return is_tested


def _differing(entries: Entries, metric: MetricInfo, record: RunRecord) -> tuple[list[str], bool]:
    if record.newcomer not in entries:
        return [], False
    assert record.newcomer
    ranking = rank(entries, metric, record)
    return ranking.others(record.newcomer, Verdict.BETTER), ranking.testable


def _test_note(against: str, record: RunRecord, is_tested: bool) -> str:
    if not is_tested:
        return f"There are too few independent subjects to test against {against}."
    return (
        f"{SIGNIFICANT} differs from {against} (p < {SIGNIFICANCE:g} by a {TEST_WORDS[record.test or T_TEST]}, with "
        "Holm's correction within each column)."
    )


def _mark_unlike_terms(rows: dict[str, Row], entries: Entries, against: str) -> list[str]:
    others = [label for label in rows if label != against and label in entries and against in entries]
    marked = [label for label in others if unlike_terms(entries[label], entries[against])]
    for label in marked:
        rows[label]["Method"] = f"{rows[label]['Method']} {UNLIKE_TERMS}"
    return [f"{UNLIKE_TERMS} The two training budgets differ, or one is unknown."] if marked else []


def rendered(table: Table, out: Path, label: str | None) -> str:
    """The table in the format that the file's name asks for."""
    if label and not LATEX_LABEL.fullmatch(label):
        raise InputError(f"a label may hold letters, digits and :._- only, not {label!r}")
    suffix = out.suffix.lower()
    if suffix == ".tex":
        return table.latex(label=label, short_caption=True)
    if suffix == ".csv":
        return table.csv()
    if suffix == ".md":
        return table.markdown()
    raise InputError(f"{out}: a table is written as .tex, .csv or .md")
