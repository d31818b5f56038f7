"""The methods paragraph says what a run did, and no more."""

from dataclasses import replace

import pandas as pd
import pytest

from reports.results.record import RunRecord
from reports.sections.base import Report
from reports.sections.catalogue import sections_for
from reports.sections.methods import methods_paragraph
from tests.benchmarks.runs import results_of
from tests.conftest import ROOT


def paragraph(results):
    return methods_paragraph(Report(results), sections_for(results.record, ()))


def with_record(results, keep="tuned", **data):
    record = results.record.model_dump(mode="json")
    record["data"] |= data
    record["protocol"]["scoring"]["keep"] = keep
    return replace(results, record=RunRecord.model_validate(record))


@pytest.mark.slow
def test_a_run_counts_each_kind_of_subject_and_names_each_methods_treatment(tiny, cache):
    text = paragraph(
        results_of(cache, protocol=tiny, dose=0.1, methods=["redcnn", f"{ROOT}/examples/methods.py:median"])
    )
    for said in (
        "For still images, methods were fitted on 3 training and 2 validation subjects",
        "and 3 held-out subjects (seeded anatomical phantoms) were scored",
        "For time series, methods were fitted on 1 training and 1 validation subjects",
        "gaussian was tuned at each test dose on the validation subjects.",
        "redcnn was trained on a mix of doses, with a budget of 0.4 million pixels, from one seed.",
        "median was used as given.",
        "redcnn used Adam at a rate of up to 0.002, a one-cycle schedule and patches of up to 32² pixels.",
        "redcnn to 8 of 48",
    ):
        assert said in text
    assert "put back" not in text


def test_a_run_of_filters_claims_no_training_subjects(tiny, cache):
    text = paragraph(results_of(cache, protocol=tiny, dose=0.1, methods=["gaussian"], study="images"))
    assert "fitted on 2 validation subjects" in text
    assert "train" not in text
    assert "series" not in text


def test_given_weights_get_no_budget_of_the_suites(small):
    ldct = small.frames["scores"].query("method == 'ldct'")
    unknown = ldct.assign(method="mine", training="training data unknown")
    declared = ldct.assign(method="theirs", training="declared by its author", train_pixels=5e8)
    text = paragraph(replace(small, frames={"scores": pd.concat([ldct, unknown, declared])}))
    assert "mine was used as given, and nothing is known of any training." in text
    assert "theirs was trained elsewhere, on 500 million pixels by the author's statement." in text
    assert "budget" not in text


@pytest.mark.parametrize(
    ("keep", "share", "training_layout", "said"),
    [
        ("tuned", 0.225, "mayo", "tuned for each method"),
        ("tuned", 0.1, "phantoms", "equal to the fraction of the dose"),
        (0.3, 0.3, "mayo", "fixed at 0.3"),
    ],
)
def test_real_scans_are_named_with_their_kernel_and_what_was_put_back(small, keep, share, training_layout, said):
    results = replace(small, frames={"scores": small.frames["scores"].assign(keep=share)})
    data = {"layout": "mayo", "reference": "shared", "kernel": "B30", "thickness_mm": 3}
    data["stills"] = {"train": 8, "validation": 1, "test": 1}
    text = paragraph(with_record(results, keep, training_layout=training_layout, **data))
    assert said in text
    assert "1 held-out subjects (patients of the AAPM-Mayo 2016 data set)" in text
    assert ("validation subjects (seeded anatomical phantoms)" in text) == (training_layout == "phantoms")
    assert "3 mm slices and the kernel B30" in text
