from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import scipy.stats

from ctsim import InputError
from denoisers.registry import BUILT_IN
from reports.paper.table import TableRequest, paper_table, rendered
from reports.references import OF_IMAGE_METRICS, OF_LAYOUTS, OF_METHODS, bibliography, library


def test_rows_columns_and_names_are_the_users(quick):
    request = TableRequest(
        methods=["redcnn", "ldct"],
        metrics=["detectability", "psnr"],
        doses=[0.1, 0.5],
        rename=["redcnn=A=B", "psnr=dB"],
    )
    table = paper_table(quick, request)
    assert [row["Method"] for row in table.rows] == ["A=B", "ldct"]
    assert table.headings[1:] == ["d′ over ldct's at 10% ↑", "dB at 10% ↑", "d′ over ldct's at 50% ↑", "dB at 50% ↑"]
    means = quick.frames["scores"].query("method == 'redcnn' and dose == 0.5").groupby("subject").psnr.mean()
    cell = table.rows[0]["dB at 50% ↑"]
    assert (cell.value, cell.sd, cell.mark) == (pytest.approx(means.mean()), pytest.approx(means.std()), "best")


def test_stars_are_scipys_tests_with_holms_correction_over_the_rows_shown(small):
    ldct = small.frames["scores"].query("method == 'ldct'").drop(columns="anatomy")
    wobble = pd.factorize(ldct.subject)[0] % 2 - 0.5
    made = [
        ldct.assign(method=name, psnr=ldct.psnr + gain + wobble) for name, gain in (("a", 0.36), ("b", 0), ("c", -2))
    ]
    results = replace(small, frames={"scores": pd.concat([ldct, *made])})
    means = results.frames["scores"].groupby(["method", "subject"]).psnr.mean()
    assert 0.025 < scipy.stats.ttest_rel(means["a"], means["ldct"]).pvalue < 0.05

    def starred(*methods):
        table = paper_table(results, TableRequest(methods=methods, metrics=["psnr"], against="ldct"))
        return [row["Method"] for row in table.rows if row["PSNR, dB ↑"].sign]

    assert starred("a") == ["a"]
    assert starred("a", "b", "c") == ["c"]


def test_an_unknown_budget_gets_a_dagger_and_text_stays_text(small):
    scores = small.frames["scores"]
    mine = scores.query("method == 'redcnn'").assign(method="mine", training="training data unknown")
    request = TableRequest(against="redcnn", caption=r"50% \input{x}", rename=["mine=a_b"])
    table = paper_table(replace(small, frames={"scores": pd.concat([scores, mine])}), request)
    assert [row["Method"] for row in table.rows] == ["ldct", "gaussian", "redcnn", "a_b †"]
    latex = rendered(table, Path("a.tex"), "tab:a")
    assert r"\label{tab:a}" in latex
    assert r"a\_b $\dagger$" in latex
    assert r"\input{x}" not in latex
    with pytest.raises(InputError, match="a label may hold"):
        rendered(table, Path("a.tex"), "}x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["redcn"]}, "Did you mean 'redcnn'"),
        ({"metrics": ["psrn"]}, "Did you mean 'psnr'"),
        ({"metrics": ["detectability"]}, "no values of detectability"),
        ({"doses": [0.5]}, "no dose of 50%, only 10%"),
        ({"rename": ["redcnn"]}, "NAME=TEXT"),
        ({"rename": ["psnr=x", "ssim=x"]}, "two columns"),
    ],
)
def test_mistakes_are_named(small, options, message):
    with pytest.raises(InputError, match=message):
        paper_table(small, TableRequest(**options))


def test_the_bibliography_holds_what_was_used_and_nothing_else(small):
    text = bibliography(small)
    assert "residual encoder-decoder" in text
    assert "Practical cone-beam" in text
    assert "NCS-Unet" not in text
    cited = [*OF_IMAGE_METRICS, *(key for keys in (OF_METHODS | OF_LAYOUTS).values() for key in keys)]
    assert set(cited) <= set(library())
    assert set(BUILT_IN) - set(OF_METHODS) == {"ldct", "gaussian", "low-rank", "noise-aware"}
