"""The sentences of the methods paragraph that say how each method was made ready. Methods treated alike share one."""

from collections import defaultdict

import pandas as pd

from reports.results.entries import main_rows, percent
from reports.results.record import RecipeRecord, RunRecord
from reports.results.schema import PERFUSION, PHYSICS, SCORES
from reports.results.vocabulary import (
    INPUT_METHOD,
    MATCHED_DOSE,
    MIXED_DOSES,
    NOT_FITTED,
    TRAINING_DECLARED,
    TRAINING_UNKNOWN,
)
from reports.sections.base import Report
from reports.sections.common import in_words

OPTIMISER_WORDS = {"adam": "Adam", "adamw": "AdamW"}


def fitting_sentences(report: Report) -> list[str]:
    """How each method was trained or tuned, with which optimiser, and which were narrowed."""
    entries: dict[str, pd.DataFrame] = {}
    for schema in (PHYSICS, PERFUSION, SCORES):
        entries |= report.names.entries(main_rows(report.results.rows(schema)))
    treated: dict[str, list[str]] = defaultdict(list)
    optimised: dict[str, list[str]] = defaultdict(list)
    narrowed = []
    for label, entry in entries.items():
        row = entry.iloc[0]
        if row.method == INPUT_METHOD or pd.isna(row.get("training")) or not row.training:
            continue  # the input, and the standards that the perfusion study adds
        treated[_treatment(entry)].append(label)
        if recipe := _recipe_of(row, report.record):
            optimised[_optimisation(recipe)].append(label)
        if pd.notna(row.get("width")) and row.width < row.get("full_width", 0):
            narrowed.append(f"{label} to {row.width:.0f} of {row.full_width:.0f}")
    sentences = [f"{in_words(labels)} {_was(labels)} {how}." for how, labels in treated.items()]
    sentences += [f"{in_words(labels)} used {how}." for how, labels in optimised.items()]
    if narrowed:
        sentences.append(f"Networks were narrowed from their full widths: {in_words(narrowed)}.")
    return sentences


def _was(labels: list[str]) -> str:
    return "was" if len(labels) == 1 else "were"


def _treatment(entry: pd.DataFrame) -> str:
    row = entry.iloc[0]
    pixels = row.get("train_pixels")
    budget = f"{pixels / 1e6:.3g} million pixels" if pd.notna(pixels) else ""
    if row.training == TRAINING_UNKNOWN:
        return "used as given, and nothing is known of any training"
    if row.training == TRAINING_DECLARED:
        return f"trained elsewhere, on {budget} by the author's statement"
    if row.train_dose == NOT_FITTED:
        return "used as given"
    doses = {MIXED_DOSES: "on a mix of doses", MATCHED_DOSE: "at each test dose"}.get(row.train_dose)
    doses = doses or f"at {percent(float(row.train_dose))} dose"
    if not budget:
        return f"tuned {doses} on the validation subjects"
    seeds = entry["repeat"].nunique()
    return f"trained {doses}, with a budget of {budget}, from {'one seed' if seeds == 1 else f'{seeds} seeds'}"


def _recipe_of(row: pd.Series, record: RunRecord) -> RecipeRecord | None:
    return record.recipes.get(f"{row.method} ({row.variant})" if row.variant else row.method)


def _optimisation(recipe: RecipeRecord) -> str:
    optimiser = "its own optimiser"
    if recipe.optimiser:
        optimiser = f"{OPTIMISER_WORDS[recipe.optimiser]} at a rate of up to {recipe.rate:g}"
    batches = f"patches of up to {recipe.patch}² pixels" if recipe.patch else "whole rotations"
    return f"{optimiser}, a {recipe.schedule} schedule and {batches}"
