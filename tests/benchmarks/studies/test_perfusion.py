import json

import numpy as np
import pytest

import benchmarks
from ctsim import InputError
from reports import read_results
from reports.results.format import Results
from reports.sections.base import Report
from reports.sections.catalogue import PERFUSION
from tests.benchmarks.runs import fingerprint_of, written


@pytest.fixture(scope="module")
def folder(tiny, cache, tmp_path_factory):
    out = tmp_path_factory.mktemp("perfusion") / "out"
    benchmarks.evaluate("tips", 0.1, protocol=tiny, study="perfusion", cache=cache, out=out)
    return out


@pytest.fixture(scope="module")
def against_truth(folder):
    rows = read_results(folder).frames["perfusion"].query("reference == 'truth' and aif == 'measured'")
    return rows.groupby("method").mean(numeric_only=True)


def test_the_normal_dose_shows_the_stroke_through_both_estimators(against_truth):
    assert against_truth.core_dice["normal-dose"] > 0.7
    assert against_truth.bayes_core_dice["normal-dose"] > 0.85


def test_the_constant_map_is_the_floor(against_truth):
    floor = against_truth.loc["constant-map"]
    assert floor.cbf_mean == pytest.approx(floor.cbf_reference)
    assert floor.core_dice == floor.cbf_r == 0
    assert against_truth.bayes_cbf_rmse["ldct"] < floor.bayes_cbf_rmse


def test_filters_are_tuned_on_the_maps(folder, against_truth):
    settings = json.loads((folder / "models/tips_10pct_perfusion/state/settings.json").read_text())
    assert settings["validation_map_error"] > 0
    assert against_truth.cbf_mape["tips"] < against_truth.cbf_mape["ldct"]


def test_the_first_sentence_names_the_methods_that_keep_the_stroke(folder):
    results = read_results(folder)
    rows = results.frames["perfusion"]
    made_up = rows.assign(
        bayes_core_dice=0.9,
        bayes_same_decision=np.where(rows.method == "gaussian", 0.0, 1.0),
        core_dice=np.where(rows.method == "tips", 0.71, 0.69),
        same_decision=1.0,
    )
    (sentence,) = PERFUSION.answers(Report(Results(results.record, results.frames | {"perfusion": made_up}, [])))
    assert "kept through bayes by ldct and tips, and through csvd by tips (" in sentence


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("perfusion.patterns = ['midle']", "Did you mean 'middle'"),
        ("perfusion.analysis.method = 'bayes'", "bayes always runs too"),
        ("detection.tasks = [{diameter_mm = 6, contrast_hu = 0}]", "needs some contrast"),
        ("detection.tasks = [{diameter_mm = 6, contrast_hu = 5, colour = 1}]", "unknown key"),
    ],
)
def test_mistakes_in_a_protocol_are_named(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        fingerprint_of(written(tmp_path, text))
