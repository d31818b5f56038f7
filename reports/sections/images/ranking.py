"""Which method leads at a dose: two tables and a sentence."""

from dataclasses import dataclass

from ctsim.support.files import dose_tag
from reports.render.plots import FEATURED_DOSE
from reports.render.table import Number, Row, Table
from reports.results.entries import UNEQUAL_BUDGETS, Entries, percent, physics_note, setup
from reports.results.metrics import DETECTABILITY, Criterion, find_criterion
from reports.results.record import RunRecord
from reports.results.schema import DETECTION, PERFUSION, PSNR, SCORES, MetricInfo
from reports.results.vocabulary import INPUT_METHOD, PHANTOM_LAYOUT, T_TEST, TEST_WORDS, WILCOXON_TEST
from reports.sections.base import Report
from reports.sections.common import failed_rows, in_words
from reports.sections.images.scores import DoseScores
from reports.sections.lesion_cost import LesionCost, lesion_cost, verdict_rows
from reports.sections.perfusion.tables import REFERENCE_WORDS, STANDARDS, errors_by_dose, rows_against
from reports.stats.estimates import Estimate
from reports.stats.ranking import Ranking, Verdict, is_trained_once, rank


@dataclass(frozen=True, eq=False, kw_only=True)
class DoseRanking:
    """The ranking that the report gives at one dose.

    Attributes:
        note: What the ranked scores are of.
        cost: What each entry does to a faint lesion, if that was measured.
        remark: Why the ranking is not by the column that was asked for, if it is not.
    """

    dose: float
    entries: Entries
    ranking: Ranking
    note: str
    cost: LesionCost | None
    remark: str = ""


def rank_at(report: Report, scores: DoseScores) -> DoseRanking:
    """By PSNR, unless the run asked for another column and has it."""
    record = report.record
    criterion = find_criterion(record.rank_by or PSNR.name, record.metrics)
    entries, note = entries_for(criterion, report, scores)
    remark = ""
    input_rows = entries.get(INPUT_METHOD)
    if input_rows is None or criterion.metric.name not in input_rows or input_rows[criterion.metric.name].isna().all():
        remark = f"No test subject has a value of {criterion.metric.name}, so the ranking is by PSNR."
        criterion = Criterion(PSNR, SCORES)
        entries, note = entries_for(criterion, report, scores)
    ranking = rank(entries, criterion.metric, record)
    cost = lesion_cost(report, scores.dose)
    return DoseRanking(dose=scores.dose, entries=entries, ranking=ranking, note=note, cost=cost, remark=remark)


def entries_for(criterion: Criterion, report: Report, scores: DoseScores) -> tuple[Entries, str]:
    """The rows that hold a criterion at a dose, and a note on what they are of."""
    if criterion.schema == DETECTION:
        return report.names.entries(verdict_rows(report, scores.dose)), physics_note(report.results)
    if criterion.schema == PERFUSION:
        for errors in errors_by_dose(report):
            if errors.dose == scores.dose:
                rows = rows_against(errors.rows, errors.best_reference)
                note = f"Perfusion maps, against {REFERENCE_WORDS[errors.best_reference]}."
                return report.names.entries(rows[~rows.method.isin(STANDARDS)]), note
        return {}, ""
    return scores.entries, scores.note


def _name_and_unit(metric: MetricInfo) -> tuple[str, str]:
    """The two parts of a title such as ``PSNR, dB``."""
    name, _, unit = metric.title.partition(", ")
    return name, unit


def _in_unit(heading: str, metric: MetricInfo) -> str:
    _, unit = _name_and_unit(metric)
    return f"{heading}, {unit}" if unit else heading


def ranking_table(record: RunRecord, ranked: DoseRanking, is_only_dose: bool) -> Table:
    """Every entry's place and gain, for the top of the page."""
    rows = [_ranking_row(label, ranked) for label in ranked.ranking.scores]
    is_open = is_only_dose or ranked.dose == FEATURED_DOSE
    return Table(
        f"ranking_{dose_tag(ranked.dose)}",
        f"Ranking at {percent(ranked.dose)} dose",
        rows + failed_rows(record),
        _ranking_notes(record, ranked),
        headline=True,
        folded=not is_open,
        dose=ranked.dose,
    )


def _ranking_row(label: str, ranked: DoseRanking) -> Row:
    ranking = ranked.ranking
    metric = ranking.metric
    row: Row = {
        "Rank": str(ranking.places()[label]) if ranking.testable else "",
        "Method": label,
        metric.title: _with_interval(ranking.means[label], metric),
    }
    if ranked.cost and metric != DETECTABILITY:
        row[DETECTABILITY.title] = ranked.cost.cell(label)
    gain_heading = _in_unit("Gain over ldct" if metric.higher_is_better else "Change from ldct", metric)
    worst_heading = "Worst subject's gain" if metric.higher_is_better else "Worst subject's change"
    row |= {gain_heading: "", worst_heading: ""}
    if label != INPUT_METHOD:
        changes = ranking.scores[label].mean(axis=1) - ranking.scores[INPUT_METHOD].mean(axis=1)
        worst = changes.min() if metric.higher_is_better else changes.max()
        row[gain_heading] = _with_interval(ranking.gain(label, INPUT_METHOD), metric, signed=True)
        row[worst_heading] = Number(float(worst), metric.digits, signed=True)
    row["Tied with"] = ", ".join(ranking.others(label, Verdict.TIED))
    row["On unlike terms with"] = ", ".join(ranking.terms(label))
    row["Setup"] = setup(ranked.entries[label])
    return row


def _ranking_notes(record: RunRecord, ranked: DoseRanking) -> list[str]:
    ranking = ranked.ranking
    subjects = len(ranking.scores[INPUT_METHOD])
    seeds = max(values.shape[1] for values in ranking.scores.values())
    notes = [ranked.note]
    if ranked.cost:
        notes.append(ranked.cost.note)
    if ranking.testable:
        if record.data.layout == PHANTOM_LAYOUT and "anatomy" in ranked.entries[INPUT_METHOD]:
            notes.append("Anatomies are in fixed proportions, so the spread is taken within each.")
        units = f"{subjects} subjects and {seeds} training seeds" if seeds > 1 else f"{subjects} subjects"
        notes.append(
            f"Brackets are 95% intervals over {units}. A rank is one more than the number of methods that are better "
            f"by a {TEST_WORDS[record.test or T_TEST]}, with Holm's correction over each method's comparisons, and is "
            "never ahead of a better mean's. A tie means that these subjects cannot tell two methods apart."
        )
    else:
        notes.append(
            f"There are too few independent subjects to tell the methods apart ({subjects} tested), so they are "
            "only ordered by their means."
        )
    if any(map(is_trained_once, ranked.entries.values())):
        notes.append(_one_seed_note(record, ranking.metric))
    if any(pair.terms for pair in ranking.pairs.values()):
        notes.append(
            "Methods are on unlike terms if their training budgets differ or one is unknown. Their test then compares "
            "these weights, not the designs."
        )
    return notes


def _one_seed_note(record: RunRecord, metric: MetricInfo) -> str:
    sd = record.protocol.training.seed_sd.get(metric.name)
    if sd is None or record.test == WILCOXON_TEST:
        return "Each network was trained once, so this compares these weights only."
    return f"Each network was trained once, so intervals and tests add the protocol's spread between seeds, {sd:g}."


def pairs_table(ranked: DoseRanking) -> Table:
    """The test of each pair of entries."""
    return paired_differences(
        f"pairs_{dose_tag(ranked.dose)}", "Paired differences", ranked.dose, ranked.ranking, ranked.note
    )


def paired_differences(name: str, title: str, dose: float, ranking: Ranking, note: str) -> Table:
    """A ranking's pairs."""
    metric = ranking.metric
    heading = _in_unit(f"{_name_and_unit(metric)[0]} difference", metric)
    rows: list[Row] = [
        {
            "Method": first,
            "Against": second,
            heading: _with_interval(pair.difference, metric, signed=True),
            "p, corrected": Number(pair.corrected_p, 4),
            "Verdict": pair.verdict.value,
            "Terms": pair.terms,
        }
        for (first, second), pair in ranking.pairs.items()
    ]
    about = (
        "Both methods saw the same noise. The 95% intervals are for each pair alone. The p-values carry Holm's "
        "correction over the first method's comparisons, or over those of a method that is being validated."
    )
    return Table(name, f"{title} at {percent(dose)} dose", rows, [note, about], folded=True, dose=dose)


def _with_interval(estimate: Estimate, metric: MetricInfo, signed: bool = False) -> Number:
    return Number(estimate.mean, metric.digits, interval=(estimate.low, estimate.high), signed=signed)


def answer(ranked: DoseRanking, newcomer: str | None) -> str:
    """What leads at a dose, what cannot be told from it, what it costs in lesions, and where a newcomer stands."""
    ranking = ranked.ranking
    order = list(ranking.means)
    best = order[0]
    name, _ = _name_and_unit(ranking.metric)
    extreme = "highest" if ranking.metric.higher_is_better else "lowest"
    lead = f"At {percent(ranked.dose)} dose, {best} has the {extreme} mean {name}"
    cost = ""
    if best != INPUT_METHOD:
        lead += f", {_against_input(best, ranking)}"
        cost = _cost_sentence(best, ranked.cost)
    sentences = [ranked.remark, lead + _certainty(best, ranking), _on_slices(ranked), _caveat(best, ranking), cost]
    if newcomer in order:
        place = _ordinal(order.index(newcomer) + 1)
        sentences.append(f"{newcomer} is {_against_input(newcomer, ranking)}, the {place} mean of {len(order)}.")
        if newcomer != best and ranked.cost:
            sentences.append(_cost_sentence(newcomer, ranked.cost))
    return " ".join(filter(None, sentences))


def _against_input(label: str, ranking: Ranking) -> str:
    change = ranking.means[label].mean - ranking.means[INPUT_METHOD].mean
    _, unit = _name_and_unit(ranking.metric)
    amount = f"{abs(change):.{ranking.metric.digits}f} {unit}".strip()
    return f"{amount} {'under' if change < 0 else 'over'} ldct"


def _cost_sentence(label: str, cost: LesionCost | None) -> str:
    if cost is None or label not in cost.relative:
        return "What it does to faint lesions was not measured."
    return f"It leaves {cost.words(label)} of the input's detectability (d′) for {cost.lesion}."


def _certainty(best: str, ranking: Ranking) -> str:
    """The end of the sentence about the leader."""
    if not ranking.testable:
        return "; there are too few independent subjects to tell whether it is the best."
    tied = ranking.others(best, Verdict.TIED)
    if tied:
        return f"; these subjects cannot tell it from {', '.join(tied)}."
    return ", and is significantly ahead of every other method."


def _caveat(best: str, ranking: Ranking) -> str:
    """An unknown budget is not named here: the suite cannot see weights inside a function, and must answer alike."""
    unequal = [label for label, terms in ranking.terms(best).items() if terms == UNEQUAL_BUDGETS]
    return f"Its training budget differs from that of {in_words(unequal)}." if unequal else ""


def _on_slices(ranked: DoseRanking) -> str:
    """With too few subjects for a test: how steadily the leader beats the next, slice by slice."""
    ranking = ranked.ranking
    if ranking.testable or len(ranking.means) < 2 or "slice" not in ranked.entries[INPUT_METHOD]:
        return ""
    best, second = list(ranking.means)[:2]
    ours, theirs = (
        ranked.entries[one].groupby(["subject", "slice"])[ranking.metric.name].mean() for one in (best, second)
    )
    leads = (ours - theirs).dropna() * (1 if ranking.metric.higher_is_better else -1)
    return (
        f"It is ahead of {second} on {(leads > 0).sum()} of these {len(leads)} slices, which says nothing of other "
        "subjects."
    )


def _ordinal(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return f"{number}th"
    suffix = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{suffix}"
