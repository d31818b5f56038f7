"""Ranking entries by paired differences, with ties."""

import itertools
from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import pandas as pd

from reports.results.entries import Entries, by_subject, unlike_terms
from reports.results.record import RunRecord
from reports.results.schema import MetricInfo
from reports.results.vocabulary import NOT_FITTED, PHANTOM_LAYOUT, WILCOXON_TEST
from reports.stats.estimates import MIN_SUBJECTS, SIGNIFICANCE, Estimate, estimate, holm, paired, signed_rank

Pair = tuple[str, str]  # two labels, the better mean's first


class Verdict(StrEnum):
    """What can be said of the entry with the higher mean, against the other."""

    BETTER = "better"
    TIED = "tied"
    UNTESTED = "untested"  # there are too few independent subjects


@dataclass(frozen=True)
class Comparison:
    """The lead of one entry over another with a lower mean."""

    difference: Estimate
    corrected_p: float
    verdict: Verdict
    terms: str  # empty, unless their training budgets differ or one is unknown


@dataclass(frozen=True)
class Ranking:
    """Entries from best mean to worst, under their labels.

    Attributes:
        metric: What they are ranked by.
        scores: Each entry's ``(subjects, repeats)`` scores.
        means: Their means.
        pairs: Every pair, with the better mean first.
        testable: Whether there are enough independent subjects for a test.
    """

    metric: MetricInfo
    scores: dict[str, pd.DataFrame]
    means: dict[str, Estimate]
    pairs: dict[Pair, Comparison]
    testable: bool

    def gain(self, label: str, over: str) -> Estimate:
        """One entry's lead over another."""
        if (label, over) in self.pairs:
            return self.pairs[label, over].difference
        behind = self.pairs[over, label].difference
        return Estimate(-behind.mean, -behind.high, -behind.low, behind.p)

    def places(self) -> dict[str, int]:
        """One more than the number of entries that are significantly better, and never ahead of a higher mean."""
        defeats = Counter(second for (_, second), pair in self.pairs.items() if pair.verdict == Verdict.BETTER)
        places = {}
        place = 1
        for label in self.scores:
            place = max(place, 1 + defeats[label])
            places[label] = place
        return places

    def others(self, label: str, verdict: Verdict) -> list[str]:
        """The entries whose comparison with this one has that verdict."""
        found = []
        for (first, second), pair in self.pairs.items():
            if pair.verdict == verdict and label in (first, second):
                found.append(second if label == first else first)
        return found

    def terms(self, label: str) -> dict[str, str]:
        """The entries that meet this one on unlike terms, and how."""
        own = {pair: comparison.terms for pair, comparison in self.pairs.items() if label in pair and comparison.terms}
        return {second if label == first else first: terms for (first, second), terms in own.items()}


def rank(entries: Entries, metric: MetricInfo, record: RunRecord) -> Ranking:
    """Rank the entries that have a score. Subjects that are not independent get no intervals."""
    data = record.data
    unordered = {label: by_subject(rows, metric.name) for label, rows in entries.items()}
    measured = [label for label, values in unordered.items() if values.size]
    direction = -1 if metric.higher_is_better else 1
    order = sorted(measured, key=lambda label: direction * unordered[label].to_numpy().mean())
    scores = {label: unordered[label] for label in order}
    from_seeds = {label: seed_variance(entries[label], metric, record) for label in order}
    all_rows = pd.concat(entries.values())
    # A protocol fixes how many phantoms have each anatomy, whereas patients come as they are.
    is_stratified = data.layout == PHANTOM_LAYOUT and "anatomy" in all_rows
    anatomies = all_rows.groupby("subject").anatomy.first() if is_stratified else None

    def strata(values: pd.DataFrame) -> np.ndarray | None:
        return None if anatomies is None else anatomies[values.index].to_numpy(str)

    def shown(found: Estimate) -> Estimate:
        return found if data.independent_subjects else Estimate(found.mean)

    means = {
        label: shown(estimate(values.to_numpy(), strata(values), from_seeds[label])) for label, values in scores.items()
    }
    differences = {}
    for first, second in itertools.combinations(scores, 2):
        ours, theirs = scores[first].align(scores[second], join="inner", axis=0)
        from_both = from_seeds[first] + from_seeds[second]
        difference = paired(ours.to_numpy(), theirs.to_numpy(), strata(ours), from_both)
        if record.test == WILCOXON_TEST:
            difference = replace(difference, p=signed_rank((ours.mean(axis=1) - theirs.mean(axis=1)).to_numpy()))
        differences[first, second] = shown(difference)
    testable = data.independent_subjects and min(map(len, scores.values())) >= MIN_SUBJECTS
    return Ranking(metric, scores, means, _judged(differences, entries, record.newcomer), testable)


def is_trained_once(entry: pd.DataFrame) -> bool:
    """Whether the suite trained an entry, from one seed only."""
    first = entry.iloc[0]
    return first.train_dose != NOT_FITTED and pd.notna(first.get("train_pixels")) and entry["repeat"].nunique() == 1


def seed_variance(entry: pd.DataFrame, metric: MetricInfo, record: RunRecord) -> float:
    """How far another seed would have moved an entry's mean, by the protocol's measurement, if it has one seed."""
    return record.protocol.training.seed_sd.get(metric.name, 0.0) ** 2 if is_trained_once(entry) else 0.0


def _judged(differences: dict[Pair, Estimate], entries: Entries, newcomer: str | None) -> dict[Pair, Comparison]:
    """Each pair's verdict.

    The question asked of an entry is how it stands against each of the others, so Holm's correction is over its pairs.
    A pair answers for the newcomer if it holds it, and else for its better entry.
    """
    comparisons = {}
    for pair, difference in differences.items():
        asked_of = newcomer if newcomer in pair else pair[0]
        family = [other for other in differences if asked_of in other]
        p = holm([differences[other].p for other in family])[family.index(pair)]
        comparisons[pair] = Comparison(difference, p, _verdict(p), unlike_terms(entries[pair[0]], entries[pair[1]]))
    return comparisons


def _verdict(p: float) -> Verdict:
    if np.isnan(p):
        return Verdict.UNTESTED
    return Verdict.BETTER if p < SIGNIFICANCE else Verdict.TIED
