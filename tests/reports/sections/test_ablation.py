from dataclasses import replace

import pandas as pd
import pytest

from reports.sections.ablation import AblationSection
from reports.sections.base import Report


def ablation_tables(small, method, variant, studies=("images", "ablation")):
    """With redcnn's rows under this method's name, and once more under a variant."""
    scores = small.frames["scores"].replace({"method": {"redcnn": method}})
    varied = scores[scores.method == method].assign(variant=variant, psnr=lambda rows: rows.psnr - 2)
    record = small.record.model_copy(update={"studies": list(studies)})
    results = replace(small, record=record, frames={"scores": pd.concat([scores, varied])})
    return list(AblationSection().tables(Report(results)))


def test_any_method_with_ablations_gets_a_table(small):
    (table,) = ablation_tables(small, "my/net", "no skip")
    assert table.name == "ablation_my-net_10pct"
    assert [row["Method"] for row in table.rows] == ["ldct", "my/net", "my/net (no skip)"]
    assert table.rows[2]["Change in PSNR, dB"].value == pytest.approx(-2)
    assert table.rows[2]["p, corrected"].value < 0.01


def test_dfcnn_gets_only_its_papers_table(small):
    assert [table.name for table in ablation_tables(small, "dfcnn", "no DCT branch")] == ["table4_10pct"]


@pytest.mark.parametrize("variant", ["randomised noise", "run 2", "run 2 run 3", "randomised noise run 2"])
def test_a_control_or_a_second_run_is_no_ablation(small, variant):
    assert not ablation_tables(small, "redcnn", variant)


def test_a_run_without_the_study_gets_no_table(small):
    assert not ablation_tables(small, "redcnn", "no skip", studies=["images"])
