from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.stats

from reports.results.record import RunRecord
from reports.results.schema import MetricInfo
from reports.sections.base import Report
from reports.sections.images import ImagesSection
from tests.benchmarks.runs import table


def rows_of(results, name):
    return {row["Method"]: row for row in table(results, name).rows}


def wobble_of(rows):
    """A little that is the same on a subject's slices, and nothing on average."""
    subjects = pd.factorize(rows.subject)[0]
    return np.resize([0.02, -0.02, -0.04, 0.04, 0.024, -0.024], subjects.max() + 1)[subjects]


def with_seed_sd(results, sd):
    record = results.record.model_dump(mode="json")
    record["protocol"]["training"]["seed_sd"] = {"psnr": sd} if sd else {}
    return replace(results, record=RunRecord.model_validate(record))


def answer_of(results):
    return next(ImagesSection().answers(Report(results)))


def pairs_of(results):
    return {(row["Method"], row["Against"]): row for row in table(results, "pairs_10pct").rows}


@pytest.mark.parametrize(("seed_sd", "verdict"), [(0, "better"), (0.2, "tied")])
def test_a_small_lead_from_one_seed_is_a_tie_if_seeds_differ_by_more(small, seed_sd, verdict):
    ldct = small.frames["scores"].query("method == 'ldct'")
    trained = ldct.assign(train_dose="mixed", train_pixels=1e6)
    first = trained.assign(method="a", psnr=ldct.psnr + 3.12 + wobble_of(ldct))
    second = trained.assign(method="b", psnr=ldct.psnr + 3)
    results = replace(small, frames={"scores": pd.concat([ldct, first, second])})
    pairs = pairs_of(with_seed_sd(results, seed_sd))
    assert pairs["a", "b"]["Verdict"] == verdict
    assert pairs["b", "ldct"]["Verdict"] == "better"


def test_a_pair_is_corrected_for_its_leaders_comparisons_alone(small):
    ldct = small.frames["scores"].query("method == 'ldct'")
    gains = {"a": 0.03, "b": -0.001, "c": -0.002, "d": -0.003}
    made = [ldct.assign(method="a", psnr=ldct.psnr + gains["a"] + wobble_of(ldct))]
    made += [ldct.assign(method=name, psnr=ldct.psnr + gains[name]) for name in "bcd"]
    scores = pd.concat([ldct, *made]).drop(columns="anatomy")
    means = scores.groupby(["method", "subject"]).psnr.mean()
    smallest = scipy.stats.ttest_rel(means["a"], means["d"]).pvalue
    found = pairs_of(replace(small, frames={"scores": scores}))["a", "d"]["p, corrected"]
    assert found.value == pytest.approx(4 * smallest)  # of ten pairs in all


def test_marks_ties_and_budgets(small):
    ldct = small.frames["scores"].query("method == 'ldct'")
    wobble = wobble_of(ldct)
    made = [
        ldct.assign(method=name, psnr=ldct.psnr + gain + sign * wobble, train_pixels=pixels)
        for name, gain, sign, pixels in (("a", 3, 1, 1e6), ("b", 2.99, -1, 1e6), ("c", 1, 2, 1e6), ("d", 5, 3, 9e6))
    ]
    results = replace(small, frames={"scores": pd.concat([ldct, *made])})

    ranking = rows_of(results, "ranking_10pct")
    assert [ranking[name]["Rank"] for name in "abcd"] == ["2", "2", "4", "1"]
    assert ranking["a"]["Tied with"] == "b"
    assert ranking["a"]["On unlike terms with"] == "d"
    assert (pairs_of(results)["d", "a"]["Verdict"], pairs_of(results)["d", "a"]["Terms"]) == (
        "better",
        "unequal budgets",
    )
    assert "Its training budget differs from that of a, b and c." in answer_of(results)
    marks = [row["PSNR, dB ↑"].mark for row in rows_of(results, "table1_10pct").values()]
    assert marks == ["", "second", "", "", "best"]


@pytest.mark.parametrize(
    ("higher_is_better", "heading", "best"),
    [(True, "MAE ↑", ["ldct"]), (False, "MAE ↓", ["redcnn"]), (None, "MAE", [])],
)
def test_an_added_metric_has_its_direction_and_digits(small, higher_is_better, heading, best):
    scores = small.frames["scores"]
    scores = scores.assign(mae=scores.method.map({"ldct": 30.0, "redcnn": 10.12345}))  # gaussian's is missing
    record = small.record.model_copy(update={"metrics": [MetricInfo("mae", "MAE", higher_is_better, digits=3)]})
    rows = rows_of(replace(small, record=record, frames={"scores": scores}), "table1_10pct")
    assert str(rows["redcnn"][heading]) == "10.123 ± 0.000"
    assert str(rows["gaussian"][heading]) == "–"
    assert [method for method, row in rows.items() if row[heading].mark == "best"] == best


def test_the_verdict_is_the_same_for_weights_in_a_module_and_in_a_function(small):
    scores = small.frames["scores"]
    mine = scores.query("method == 'ldct'").assign(method="mine", psnr=lambda rows: rows.psnr + 20)
    as_module, as_function = (
        replace(small, frames={"scores": pd.concat([scores, mine.assign(training=training)])})
        for training in ("training data unknown", "none")
    )
    assert "mine has the highest" in answer_of(as_module) == answer_of(as_function)
    assert pairs_of(as_module)["mine", "redcnn"]["Terms"] == "unknown budget"
    assert (
        pairs_of(as_module)["mine", "redcnn"]["p, corrected"] == pairs_of(as_function)["mine", "redcnn"]["p, corrected"]
    )


def test_wilcoxons_test_of_any_metric(small):
    record = small.record.model_copy(update={"test": "wilcoxon", "rank_by": "gmsd"})
    found = pairs_of(replace(small, record=record))["redcnn", "ldct"]
    assert found["p, corrected"].value == pytest.approx(2 * 2 / 2**12)  # all twelve agree; Holm doubles it
    assert "Wilcoxon" in table(replace(small, record=record), "ranking_10pct").legend


def test_one_subject_gets_a_count_of_slices_and_no_test(small):
    results = replace(small, frames={"scores": small.frames["scores"].query("subject == 'abdomen-test-1'")})
    assert "ahead of gaussian on 2 of these 2 slices, which says nothing of other subjects" in answer_of(results)
    assert {row["Verdict"] for row in pairs_of(results).values()} == {"untested"}
