"""Grouping rows into entries. An entry is one method, variant and training dose: one line of a table."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from reports.results.format import Results, variant_before_merging
from reports.results.schema import DETECTION, ENTRY_KEY, METHOD_KEY
from reports.results.vocabulary import (
    INPUT_METHOD,
    MAIN_CONDITIONS,
    MATCHED_DOSE,
    MIXED_DOSES,
    NOT_FITTED,
    PHANTOM_LAYOUT,
    PHYSICS_STUDY,
    PIGLET_LAYOUT,
    RANDOMISED_NOISE_CONTROL,
    TRAINING_DECLARED,
    TRAINING_UNKNOWN,
    VALIDATION_SPLIT,
)

Entries = dict[str, pd.DataFrame]  # each entry's rows, under its label

MAX_BUDGET_RATIO = 1.05  # between the training pixels of two methods on equal terms
UNEQUAL_BUDGETS = "unequal budgets"
UNKNOWN_BUDGET = "unknown budget"
TRAIN_DOSE_WORDS = {NOT_FITTED: "", MIXED_DOSES: "fitted on a mix of doses", MATCHED_DOSE: "fitted at the test dose"}
LAYOUT_WORDS = {
    PHANTOM_LAYOUT: "Phantoms",
    PIGLET_LAYOUT: "Piglet scans (blocks of one animal's slices stand in for subjects, so there are no intervals)",
}


def percent(dose: float) -> str:
    """A dose as people say it.

    >>> percent(0.025)
    '2.5%'
    """
    return f"{dose * 100:g}%"


class Names:
    """Labels for the entries of some results.

    Attributes:
        shows_train_dose: Whether labels name the training dose. They do if a method was fitted at a stated dose, or
            in more than one way.
    """

    def __init__(self, results: Results) -> None:
        entries: set[tuple[str, str, str]] = set()
        for schema in results.schemas:
            if "train_dose" in schema.key:
                entries.update(results.rows(schema)[list(ENTRY_KEY)].itertuples(index=False, name=None))
        methods = {entry[: len(METHOD_KEY)] for entry in entries}
        has_stated_dose = any(train_dose not in TRAIN_DOSE_WORDS for _, _, train_dose in entries)
        self.shows_train_dose = has_stated_dose or len(entries) > len(methods)

    def __call__(self, row: Mapping[str, str] | pd.Series) -> str:
        """The label of a row's entry."""
        details = [row["variant"]]
        if self.shows_train_dose:
            details.append(_train_dose_words(row.get("train_dose", NOT_FITTED)))
        detail = ", ".join(filter(None, details))
        return f"{row['method']} ({detail})" if detail else row["method"]

    def entries(self, rows: pd.DataFrame) -> Entries:
        """Each entry's rows under its label, in the order of the run."""
        return {self(group.iloc[0]): group for _, group in rows.groupby(list(ENTRY_KEY), sort=False)}


def _train_dose_words(train_dose: str) -> str:
    if train_dose in TRAIN_DOSE_WORDS:
        return TRAIN_DOSE_WORDS[train_dose]
    return f"fitted at {percent(float(train_dose))}"


def method_of(entry: pd.DataFrame) -> str:
    """The method of an entry's rows."""
    return entry.method.iloc[0]


def variant_of(entry: pd.DataFrame) -> str:
    """The variant of an entry's rows."""
    return entry.variant.iloc[0]


def is_ablation(entry: pd.DataFrame) -> bool:
    """Whether an entry is a method with a part taken out: a variant that is no control, and no merge made."""
    return variant_before_merging(variant_of(entry)) not in ("", RANDOMISED_NOISE_CONTROL)


def main_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows of the run's own test, without shifted conditions."""
    return rows[rows.condition.isin(MAIN_CONDITIONS)]


def by_dose(rows: pd.DataFrame) -> Iterator[tuple[float, pd.DataFrame]]:
    """The rows of each dose, highest first."""
    for dose in sorted(rows.dose.unique(), reverse=True):
        yield float(dose), rows[rows.dose == dose]


def by_subject(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Means ``(subjects, repeats)``. Subjects without the value, as non-chests lack lung scores, are left out."""
    return rows.groupby(["subject", "repeat"])[column].mean().unstack().dropna()


def mean_and_sd(rows: pd.DataFrame, column: str) -> tuple[float, float]:
    """The mean and standard deviation over subjects. For a lone subject the deviation is over its slices."""
    means = rows.groupby("subject")[column].mean().dropna()
    if len(means) > 1:
        sd = means.std()
    elif "slice" in rows:
        sd = rows.groupby("slice")[column].mean().std()
    else:
        sd = np.nan
    return float(means.mean()), float(sd)


def mean_of(rows: pd.DataFrame, column: str) -> float:
    """The mean over subjects."""
    mean, _ = mean_and_sd(rows, column)
    return mean


def setup(entry: pd.DataFrame) -> str:
    """An entry's width, training and inputs, in a few words."""
    row = entry.iloc[0]
    phrases = []
    if pd.notna(row.get("width")):
        if row.width < row.get("full_width", np.nan):
            phrases.append(f"narrowed to width {row.width:.0f} of {row.full_width:.0f}")
        else:
            phrases.append(f"width {row.width:.0f}")
    if pd.notna(row.get("gmac")):
        phrases.append(f"{row.gmac:.3g} GMAC")
    if pd.notna(row.get("train_pixels")):
        phrases.append(f"{row.train_pixels / 1e6:.3g} Mpx")
    if row.get("training") in (TRAINING_UNKNOWN, TRAINING_DECLARED):
        phrases.append(row.training)
    if row.get("saw", "") not in ("image", ""):
        phrases.append(f"saw {row.saw}")
    if row.get("note"):
        phrases.append(row.note)
    return "; ".join(phrases)


def unlike_terms(first: pd.DataFrame, second: pd.DataFrame) -> str:
    """Why a difference between two entries may be their training's and not their design's; empty if nothing says so."""
    rows = [first.iloc[0], second.iloc[0]]
    if any(row.method == INPUT_METHOD for row in rows):
        return ""
    if any(row.get("training") == TRAINING_UNKNOWN for row in rows):
        return UNKNOWN_BUDGET
    budgets = [row.get("train_pixels") for row in rows]
    if all(map(pd.notna, budgets)) and max(budgets) > MAX_BUDGET_RATIO * min(budgets):
        return UNEQUAL_BUDGETS
    return ""


def physics_note(results: Results) -> str:
    """What the physics study's tables are of."""
    record = results.record
    if results.rows(DETECTION).empty:  # the first release's study
        objects = f"The suite's own simulated test objects, scanned {record.protocol.physics_realisations} times each"
    elif record.data.layout == PHANTOM_LAYOUT:
        objects = "A simulated water cylinder and abdomen phantoms"
    else:
        objects = "A simulated water cylinder, and lesions put into the test subjects' scans"
    fitted_on = "phantoms" if record.data.training_layout == PHANTOM_LAYOUT else "the scans given"
    return f"{objects}, with methods fitted on {fitted_on}; {_protocol_words(results)}."


def subjects_note(results: Results) -> str:
    """The kind of subjects that a table is of, and the protocol."""
    data = results.record.data
    subjects = LAYOUT_WORDS.get(data.layout, "Patient scans")
    if data.split == VALIDATION_SPLIT:
        subjects += " of the validation split, on which methods were also tuned, so these are no test results"
    if data.training_layout != data.layout:
        fitted_on = "phantoms" if data.training_layout == PHANTOM_LAYOUT else "other scans"
        subjects += f", with methods fitted on {fitted_on}"
    return f"{subjects}; {_protocol_words(results)}."


def reference_note(results: Results) -> str:
    """The subjects, the protocol and the reference."""
    return f"{subjects_note(results)} The reference is {results.record.data.reference_text}."


def data_note(results: Results, perfusion: bool = False) -> str:
    """The subjects, the protocol, the reference, and the window: that of still images, or of ``perfusion`` frames."""
    if results.record.studies == [PHYSICS_STUDY]:  # nothing was scored against a reference
        return physics_note(results)
    scoring = results.record.protocol.scoring
    low, high = scoring.perfusion_window if perfusion else scoring.window
    window = f"Window [{low:g}, {high:g}] HU, range {high - low:g} HU"
    if not perfusion and scoring.crop != "none":
        window += f", on {scoring.crop}² crops"
    return f"{reference_note(results)} {window}."


def _protocol_words(results: Results) -> str:
    return f"protocol {results.record.protocol.name}, fingerprint {results.record.fingerprint}"
